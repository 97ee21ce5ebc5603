import { duesOf } from '../policy/dues.js';
import { type Taker, waterFill } from '../util/max-min.js';
import { sumOf } from '../util/sum.js';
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

/** A node of the whole fleet's tree: a class, a group, a client or, as a leaf, one gateway's ask. */
interface Claimant {
  want: number;
  /** How many siblings it stands for. */
  count: number;
  members: Claimant[];
  ask?: Ask;
}

function groupBy<T>(items: readonly T[], keyOf: (item: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return [...groups.values()];
}

function parentOf(members: Claimant[]): Claimant {
  return { want: sumOf(members, ({ want }) => want), count: 1, members };
}

/** The tree of asks that have their first `depth` groups in common. Asks that name no one are not matched with others. */
function treeOf(asks: readonly Ask[], resource: Resource, depth = 0): Claimant {
  const leafOf = (ask: Ask): Claimant => ({
    want: HEADROOM * ask[resource],
    count: ask.count,
    members: [],
    ask,
  });
  const inGroups = asks.filter(({ groups }) => groups.length > depth);
  const direct = asks.filter(({ groups }) => groups.length === depth);
  return parentOf([
    ...groupBy(inGroups, ({ groups }) => groups[depth]).map((own) => treeOf(own, resource, depth + 1)),
    ...groupBy(direct, (ask) => (ask.id < 0 ? ask : ask.id)).map((spread) =>
      spread.length === 1 ? leafOf(spread[0] as Ask) : parentOf(spread.map(leafOf)),
    ),
  ]);
}

function takerOf({ want, count }: Claimant): Taker {
  return (level) => Math.min(want, count * level);
}

/** Splits a node's share equally among its members, and so on down to the asks. */
function split({ ask, members }: Claimant, share: number, allotted: Map<Ask, number>): void {
  if (ask !== undefined) allotted.set(ask, share);
  else {
    const parts = members.length > 1 && share > 0 ? waterFill(share, members.map(takerOf)) : [];
    for (const [place, member] of members.entries()) split(member, parts[place] ?? share, allotted);
  }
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
  const classes = groupBy(asks, (ask) => ask.class).map((own) => {
    const { weight, weightPer, priority, cap, reserve } = termsOf((own[0] as Ask).class);
    const tree = treeOf(own, resource);
    const takers = tree.members.map(takerOf);
    const demand = Math.min(cap, tree.want);
    const take: Taker = (level) => (weightPer === 'class' ? level : sumOf(takers, (one) => one(level)));
    return { tree, priority, weight, demand, reserved: Math.min(demand, reserve), take };
  });
  const supply = Math.min(
    unreserved + sumOf(classes, ({ reserved }) => reserved),
    sumOf(classes, ({ demand }) => demand),
  );
  const dues = duesOf(classes, supply, priorityFloor);
  const allotted = new Map<Ask, number>();
  for (const [index, { tree }] of classes.entries()) split(tree, supply * (dues[index] as number), allotted);
  return allotted;
}
