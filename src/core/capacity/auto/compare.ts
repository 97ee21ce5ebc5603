import { sum, sumOf } from '../../../util/sum.js';
import type { Flight } from '../flight.js';

/** The floor of some requests' times is the time under which this part of them lie. */
const FLOOR = 1 / 8;
/** It takes this many on each side for a client or a kind to be compared with itself. */
const ENOUGH = 4;
/** In standard deviations: how sure one client or kind must be to speak for all. */
const SURE_ALONE = 2.5;
/** This part of the differences at each end is left out of their mean, so that a few long requests do not sway it. */
const TRIM = 0.15;
/** Times within this ratio are equal. */
const TIE = 1.02;

/** How the times of some requests stand to those of a reference. */
export interface Comparison {
  /** The typical request takes this many milliseconds more. */
  extraMs: number;
  /** It takes this many times as long. Where the same wait surely matters more to some, such as quick ones, this is theirs. */
  ratio: number;
  /** The same for the floor. A queue delays even the quickest requests, whereas more long ones in the mix do not. */
  floorRatio: number;
  /** How sure it is that they take longer, in standard deviations of a rank test. Negative if they are quicker. */
  certainty: number;
}

type Pair = [reference: Flight[], others: Flight[]];

const KEYS: ((flight: Flight) => unknown)[] = [
  ({ lesson }) => lesson.own,
  ({ kind, expectedMs }) => `${Math.round(Math.log2(expectedMs) / 2)} ${kind}`,
  ({ kind, isSlow }) => `${isSlow} ${kind}`,
  ({ isSlow }) => isSlow,
];

/** Sets like beside like: one client's requests of a kind where there are enough, and otherwise ever wider sets. */
function pairsOf(reference: readonly Flight[], others: readonly Flight[]): Pair[] {
  const pairs: Pair[] = [];
  let left = [reference, others].map((side) => side.filter(({ ms }) => !Number.isNaN(ms))) as Pair;
  for (const keyOf of KEYS) {
    const byKey = new Map<unknown, Pair>();
    for (const side of [0, 1] as const) {
      for (const flight of left[side]) {
        const pair = byKey.get(keyOf(flight)) ?? [[], []];
        byKey.set(keyOf(flight), pair);
        pair[side].push(flight);
      }
    }
    left = [[], []];
    for (const pair of byKey.values()) {
      if (pair.every(({ length }) => length >= ENOUGH)) pairs.push(pair);
      else for (const side of [0, 1] as const) left[side].push(...pair[side]);
    }
  }
  return pairs;
}

/** One that still runs has taken at least its age. */
export const timeOf = ({ ms, startedAt }: Flight, now: number): number => Math.min(ms, now - startedAt);

/** The value under which `part` of the sorted `values` lie. */
function quantile(values: Float64Array, part: number): number {
  const place = Math.max(0, part * (values.length + 1) - 1);
  const [below = 0, above = below] = values.subarray(Math.floor(place), Math.floor(place) + 2);
  return below + (above - below) * (place % 1);
}

/** Undefined if too many of the reference still run. `weight` is the time that the pair stands for. */
function comparePair([reference, others]: Pair, now: number): (Comparison & { weight: number }) | undefined {
  const [m, n] = [reference.length, others.length];
  const before = Float64Array.from(reference, ({ ms }) => ms).sort();
  const after = Float64Array.from(others, (flight) => timeOf(flight, now)).sort();
  const typicalMs = Math.max(quantile(before, 1 / 2), Number.EPSILON);
  if (!(typicalMs < Infinity)) return undefined;
  // Gehan's test counts the pairs whose order is known.
  const differences = new Float64Array(m * n);
  let [score, filled] = [0, 0];
  for (const other of others) {
    for (const one of reference) {
      const [ms, otherMs] = [timeOf(one, now), timeOf(other, now)];
      differences[filled++] = otherMs - ms;
      score += Number(otherMs > one.ms * TIE) - Number(ms > other.ms * TIE);
    }
  }
  const trimmed = Math.floor(TRIM * filled);
  const middle = differences.sort().subarray(trimmed, filled - trimmed);
  const extraMs = sum(middle) / middle.length;
  const floor = Math.max(FLOOR, 1 / (Math.min(m, n) + 1));
  return {
    extraMs,
    ratio: Math.max(1 + extraMs / typicalMs, Number.EPSILON),
    floorRatio: quantile(after, floor) / Math.max(quantile(before, floor), Number.EPSILON),
    certainty: score / Math.sqrt((m * n * (m + n + 1)) / 3),
    weight: Math.min(m, n) * typicalMs,
  };
}

/** Undefined if too few are alike. Each pair counts for its time, so that static files do not hide a queue for pages. */
export function compare(
  reference: readonly Flight[],
  others: readonly Flight[],
  now: number,
): Comparison | undefined {
  const pairs = pairsOf(reference, others).flatMap((pair) => comparePair(pair, now) ?? []);
  if (pairs.length === 0) return undefined;
  const weighed = (key: keyof Comparison): number => sumOf(pairs, (pair) => pair.weight * pair[key]);
  const total = sumOf(pairs, ({ weight }) => weight);
  const all = {
    extraMs: weighed('extraMs') / total,
    ratio: weighed('ratio') / total,
    floorRatio: weighed('floorRatio') / total,
    certainty: weighed('certainty') / Math.hypot(...pairs.map(({ weight }) => weight)),
  };
  for (const pair of pairs) {
    if (pair.certainty < SURE_ALONE) continue;
    for (const key of ['ratio', 'floorRatio', 'certainty'] as const) all[key] = Math.max(all[key], pair[key]);
  }
  return all;
}
