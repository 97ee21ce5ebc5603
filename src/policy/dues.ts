import { type Taker, waterFill } from '../util/max-min.js';
import { sumOf } from '../util/sum.js';

/** The search is finer than the steps that its result is rounded to, so that three quarters come out as 0.75. */
const PRECISION = 1e-14;
const STEPS = 1e12;

/** What a class asks of the capacity. `demand` and `reserved` are in the unit of the supply. */
export interface ClassClaim {
  priority: number;
  weight: number;
  demand: number;
  /** What its reserved slots serve, which is no more than its demand. */
  reserved: number;
  /** What it takes when each share of its weight is worth so much, if it has more than one share. */
  take?: Taker;
}

/**
 * The part of `supply`, from 0 to 1, that the policy owes each class, in the order of `claims`. A class has its reserved slots first. The rest
 * goes to the priorities from the top, each leaving `floor` to the lower ones that want it, and by weight within one.
 */
export function duesOf(claims: readonly ClassClaim[], supply: number, floor: number): number[] {
  const shared = claims.map(({ priority, weight, demand, reserved, take }) => ({
    take,
    priority,
    weight,
    demand: demand - reserved,
    due: reserved,
  }));
  let left = Math.max(0, supply - sumOf(claims, ({ reserved }) => reserved));
  for (const priority of [...new Set(claims.map((claim) => claim.priority))].sort((a, b) => b - a)) {
    const peers = shared.filter((claim) => claim.priority === priority);
    const wantedBelow = sumOf(shared, (claim) => (claim.priority < priority ? claim.demand : 0));
    const takers = peers.map(
      ({ weight, demand, take }) =>
        (level: number) =>
          Math.min(demand, take?.(weight * level) ?? weight * level),
    );
    const parts = waterFill(left - Math.min(wantedBelow, floor * left), takers, PRECISION);
    for (const [index, claim] of peers.entries()) claim.due += parts[index] as number;
    left = Math.max(0, left - sumOf(parts, (part) => part));
  }
  return shared.map(({ due }) => Math.round((due / (supply || 1)) * STEPS) / STEPS);
}
