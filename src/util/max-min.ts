import { sumOf } from './sum.js';

/** What something takes when the water stands at `level`. It never takes less at a higher one. */
export type Taker = (level: number) => number;

/** Max-min fairness: raises one level for all until `total` is taken, or nobody takes more. `precision` is relative. */
export function waterFill(total: number, takers: readonly Taker[], precision = 1e-7): number[] {
  let [low, high] = [1e-30, 1e30];
  const fits = (level: number): boolean => sumOf(takers, (take) => take(level)) <= total;
  if (fits(high)) low = high;
  while (high > low * (1 + precision)) {
    const middle = Math.sqrt(low * high);
    if (fits(middle)) low = middle;
    else high = middle;
  }
  return takers.map((take) => take(low));
}
