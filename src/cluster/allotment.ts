import { type Claim, type ClassClaim, duesOf } from '../policy/dues.js';
import { groupBy, sumOf } from '../util/sum.js';
import type { Ask } from './report.js';

/** An ask is met with this much to spare, since arrivals are uneven. */
const HEADROOM = 1.1;

export type Resource = 'rate' | 'slots';

/** What the policy gives a class of one resource. */
export interface ClassTerms {
  weight: number;
  weightPer: 'class' | 'client';
  priority: number;
  cap: number;
  reserve: number;
}

/** One resource: how much of it no class has reserved, and the terms on which the classes get it. */
export interface Supply {
  resource: Resource;
  unreserved: number;
  priorityFloor: number;
  termsOf(className: string): ClassTerms;
}

function parentOf(members: Claim[]): Claim {
  return { demand: sumOf(members, ({ demand }) => demand), members };
}

/** The tree of asks that have their first `depth` groups in common. Asks that name no one are not matched with others. */
function treeOf(asks: readonly Ask[], claimOf: (ask: Ask) => Claim, depth = 0): Claim {
  const inGroups = asks.filter(({ groups }) => groups.length > depth);
  const direct = asks.filter(({ groups }) => groups.length === depth);
  const groups = groupBy(inGroups, ({ groups }) => groups[depth]).values();
  const clients = groupBy(direct, (ask) => (ask.id < 0 ? ask : ask.id)).values();
  return parentOf([
    ...Array.from(groups, (own) => treeOf(own, claimOf, depth + 1)),
    ...Array.from(clients, (own) => (own.length === 1 ? claimOf(own[0] as Ask) : parentOf(own.map(claimOf)))),
  ]);
}

/**
 * Shares a resource among the asks of all gateways as one scheduler would if it had them all: among classes by reserve,
 * priority and weight, then equally at each level of groups and among clients, and only then among the gateways that a
 * client uses. So neither a group nor a client gains by spreading its requests.
 */
export function allot(
  asks: readonly Ask[],
  { resource, unreserved, priorityFloor, termsOf }: Supply,
): Map<Ask, number> {
  const claims = new Map(asks.map((ask) => [ask, { demand: HEADROOM * ask[resource], count: ask.count }]));
  const classes = [...groupBy(asks, (ask) => ask.class)].map(([name, own]): ClassClaim => {
    const { cap, reserve, ...precedence } = termsOf(name);
    const tree = treeOf(own, (ask) => claims.get(ask) as Claim);
    const demand = Math.min(cap, tree.demand);
    return { ...tree, ...precedence, demand, reserved: Math.min(demand, reserve) };
  });
  const supply = Math.min(
    unreserved + sumOf(classes, ({ reserved }) => reserved),
    sumOf(classes, ({ demand }) => demand),
  );
  const dues = duesOf(classes, supply, priorityFloor);
  return new Map([...claims].map(([ask, claim]) => [ask, supply * (dues.get(claim) as number)]));
}
