import { waterFill } from '../dist/util/max-min.js';
import { sumOf } from '../dist/util/sum.js';

/** Clients that are owed one weight together, and equal parts of what it brings. */
export interface Claim {
  weight: number;
  /** What each of them asks for. */
  demands: readonly number[];
}

/** Weighted max-min: what each client of each claim is due of `supply`. Nobody is due more than it asks for. */
export function idealShares(supply: number, claims: readonly Claim[]): number[][] {
  const takers = claims.map(({ weight, demands }) => {
    const demand = sumOf(demands, Number);
    return (level: number) => Math.min(demand, weight * level);
  });
  return waterFill(supply, takers).map((share, index) =>
    waterFill(
      share,
      (claims[index] as Claim).demands.map((demand) => (level) => Math.min(demand, level)),
    ),
  );
}

/** Jain's index: 1 if all values are equal, down to 1/n if only one is above 0. Null if none is. */
export function jain(values: readonly number[]): number | null {
  const squares = sumOf(values, (value) => value ** 2);
  return squares === 0 ? null : sumOf(values, Number) ** 2 / (values.length * squares);
}
