import type { Engine } from '../core/engine/engine.js';
import type { Node } from '../core/tree/node.js';
import { sumOf } from '../util/sum.js';
import type { Place } from './demand.js';
import type { Ask } from './report.js';

/** A client has to count for something. */
const LEAST_PART = 0.01;

/** What a node is allotted at this gateway, and at all of them. */
interface Allotted {
  here: number;
  everywhere: number;
}

const keyOf = ({ class: name, groups, id }: Place): string => `${id} ${groups} ${name}`;

function partOf(all: readonly (Allotted | undefined)[]): number {
  const here = sumOf(all, (one) => one?.here ?? 0);
  return here > 0 ? Math.max(LEAST_PART, here / sumOf(all, (one) => one?.everywhere ?? 0)) : 1;
}

/** Adds up the allotment for every class, group and named client. */
function totalsOf(allotted: ReadonlyMap<Ask, number>, own: ReadonlySet<Ask>): Map<string, Allotted> {
  const totals = new Map<string, Allotted>();
  for (const [ask, amount] of allotted) {
    const keys = ask.id < 0 ? [] : [keyOf(ask)];
    for (let depth = 0; depth <= ask.groups.length; depth++)
      keys.push(keyOf({ class: ask.class, groups: ask.groups.slice(0, depth), id: -1 }));
    for (const key of keys) {
      const { here = 0, everywhere = 0 } = totals.get(key) ?? {};
      totals.set(key, { here: here + (own.has(ask) ? amount : 0), everywhere: everywhere + amount });
    }
  }
  return totals;
}

/**
 * Makes this gateway's tree serve what was allotted here. Each node counts for the part of its service that it is to get
 * here. Busy siblings are allotted the same in all, so those parts are in the proportion in which they are to split
 * their parent's service here. A node that is not named is allotted a whole share at each gateway, and counts for 1.
 */
export class LocalWeights {
  constructor(private readonly engine: Engine) {}

  apply(named: ReadonlyMap<Node, Place>, own: readonly Ask[], allotted: ReadonlyMap<Ask, number>): void {
    const totals = totalsOf(allotted, new Set(own));
    const parts = new Map([...named].map(([node, place]) => [node, partOf([totals.get(keyOf(place))])]));
    const floors = new Map<number, number>();
    const { classes, policy } = this.engine;
    const totalOf = ({ name }: { name: string }): Allotted | undefined =>
      totals.get(keyOf({ class: name, groups: [], id: -1 }));
    for (const cls of classes.all) {
      const { weightPer, priority } = cls.settings;
      if (weightPer === 'class') parts.set(cls, partOf([totalOf(cls)]));
      if (floors.has(priority)) continue;
      // The floor is the weight of the lower priorities against this one, and is scaled in the same way.
      const peers = classes.all.filter(({ settings }) => settings.priority === priority);
      const lower = classes.all.filter(({ settings }) => settings.priority < priority);
      const below = policy.priorityFloor * partOf(lower.map(totalOf));
      floors.set(priority, below / (below + (1 - policy.priorityFloor) * partOf(peers.map(totalOf))));
    }
    this.engine.setShares({ parts, floors });
  }

  /** Everyone counts in full. */
  reset(): void {
    this.apply(new Map(), [], new Map());
  }
}
