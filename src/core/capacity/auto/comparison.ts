import { sum } from '../../../util/sum.js';
import { type Cohort, quantile } from './cohort.js';

/** A client with this many requests in both cohorts is compared with itself. The rest are compared as one. */
const OWN_GROUP = 3;
/** Times within this part of each other are equal. */
const RESOLUTION = 0.01;
const SHORTEST_MS = 0.01;
/** Means are used when their difference is known to this part of the mean. */
const PRECISE = 0.08;

/** How the service times of a cohort stand to those of a reference. */
export interface Comparison {
  /** How sure it is that they are longer, in standard deviations; negative if they are shorter. */
  certainty: number;
  /** The typical request takes this many times as long, which is this many milliseconds more. */
  ratio: number;
  extraMs: number;
  /** Whether `ratio` holds for the mean too. If not, all have had the same wait, and `extraMs` does. */
  proportional: boolean;
  /** How long the reference's quick requests take. */
  quickMs: number;
}

/** The times of the reference and of the cohort, each in rising order. */
type Group = [before: number[], after: number[]];
type Estimate = Omit<Comparison, 'quickMs'>;

/** Like is compared with like, so that a client with slow requests is not taken for a slow backend. */
function groupsOf(reference: Cohort, cohort: Cohort): Group[] {
  const byClient = new Map<string, Group>();
  for (const [side, { samples }] of [reference, cohort].entries()) {
    for (const { client, serviceMs } of samples) {
      const group = byClient.get(client) ?? [[], []];
      byClient.set(client, group);
      group[side]?.push(Math.max(SHORTEST_MS, serviceMs));
    }
  }
  const rest: Group = [[], []];
  const groups = [rest];
  for (const group of byClient.values()) {
    if (group.every(({ length }) => length >= OWN_GROUP)) groups.push(group);
    else for (const side of [0, 1] as const) rest[side].push(...group[side]);
  }
  for (const group of groups) for (const times of group) times.sort((a, b) => a - b);
  return groups.filter((group) => group.every(({ length }) => length > 0));
}

/** By Little's law the means say exactly what throughput does, but they are of use only where times vary little. */
function byMeans(groups: Group[]): Estimate | undefined {
  const meanOf = (times: number[]): number => sum(times) / times.length;
  const errorOf = (times: number[], mean = meanOf(times)): number =>
    meanOf(times.map((ms) => (ms - mean) ** 2)) / times.length;
  const total = (of: (group: Group, weight: number) => number): number =>
    sum(groups.map((group) => of(group, Math.min(group[0].length, group[1].length))));

  const before = total(([times], weight) => weight * meanOf(times));
  const after = total(([, times], weight) => weight * meanOf(times));
  const variance = total((group, weight) => weight ** 2 * (errorOf(group[0]) + errorOf(group[1])));
  const error = Math.max(Math.sqrt(variance), RESOLUTION * after);
  // A request that still runs makes the error NaN.
  if (!(error < PRECISE * after)) return undefined;
  const extraMs = (after - before) / total((_, weight) => weight);
  return { certainty: (after - before) / error, ratio: after / before, extraMs, proportional: true };
}

/**
 * A rank test, which asks nothing of how times are distributed. A rank scores its logarithm, which stresses the
 * quickest requests: those show a wait most clearly. All times past `horizon` are equal.
 */
function rankScore(group: Group, horizon: number): { score: number; variance: number } {
  const [before, after] = group.map((times) =>
    times.map((ms) => Math.round(Math.log(Math.min(ms, horizon)) / RESOLUTION)),
  ) as Group;
  const all = [...before, ...after].sort((a, b) => a - b);
  const scores = new Map<number, number>();
  let tiedFrom = 0;
  for (const [rank, time] of all.entries()) {
    if (time !== all[tiedFrom]) tiedFrom = rank;
    scores.set(time, Math.log((tiedFrom + rank) / 2 + 1));
  }
  const scoreOf = (time: number): number => scores.get(time) as number;
  const mean = sum(all.map(scoreOf)) / all.length;
  const squares = sum(all.map((time) => (scoreOf(time) - mean) ** 2));
  return {
    score: sum(after.map(scoreOf)) - mean * after.length,
    variance: (squares * before.length * after.length) / (all.length * (all.length - 1)),
  };
}

/** Sets each time beside the one at the same quantile on the other side. */
function pairsOf([before, after]: Group): [number, number][] {
  const count = Math.min(before.length, after.length);
  const at = (times: number[], index: number): number =>
    times[Math.floor(((index + 0.5) / count) * times.length)] as number;
  return Array.from({ length: count }, (_, index) => [at(before, index), at(after, index)]);
}

/** A queue adds the same to every quantile, and a shared processor multiplies them all. The better fit wins. */
function byQuantiles(groups: Group[], horizons: [number, number]): Estimate {
  const ranks = groups.map((group) => rankScore(group, Math.max(SHORTEST_MS, Math.min(...horizons))));
  const pairs = groups
    .flatMap(pairsOf)
    .filter(([before, after]) => before < horizons[0] && after < horizons[1]);
  const typical = (of: (before: number, after: number) => number): number =>
    quantile(
      pairs.map((pair) => of(...pair)),
      0.5,
    );
  const misfit = (predict: (before: number) => number): number =>
    typical((before, after) => Math.abs(Math.log(Math.abs(predict(before)) / after)));

  const ratio = typical((before, after) => after / before) || 1;
  const extraMs = typical((before, after) => after - before);
  return {
    certainty:
      sum(ranks.map(({ score }) => score)) / Math.sqrt(sum(ranks.map(({ variance }) => variance)) || 1),
    ratio,
    extraMs,
    proportional: misfit((before) => before * ratio) < misfit((before) => before + extraMs) / 2,
  };
}

export function compare(reference: Cohort, cohort: Cohort, now: number): Comparison {
  const groups = groupsOf(reference, cohort);
  return {
    ...(byMeans(groups) ?? byQuantiles(groups, [reference.horizon(now), cohort.horizon(now)])),
    quickMs: Math.min(...groups.map(([before]) => quantile(before, 1 / 8))),
  };
}
