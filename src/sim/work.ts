import { sumOf } from '../util/sum.js';
import { exponential, logNormal, type Random } from './random.js';
import type { Population } from './scenario.js';

/** The kinds of request that a client sends, each with its weight and the distribution of its milliseconds. */
export type Work = Population['work'];

/** How long one request holds a slot. */
export function drawWork(work: Work, random: Random): number {
  let left = work.length > 1 ? random() * sumOf(work, ({ weight }) => weight) : 0;
  const isChosen = ({ weight }: { weight: number }): boolean => {
    left -= weight;
    return left <= 0;
  };
  const { mean, distribution, sigma = 1 } = work.find(isChosen) ?? (work[0] as Work[number]);
  if (distribution === 'constant') return mean;
  return distribution === 'exponential' ? exponential(mean, random) : logNormal(mean, sigma, random);
}
