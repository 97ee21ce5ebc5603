import { sumOf } from '../util/sum.js';
import type { Population } from './scenario.js';

/** A number in (0, 1). */
export type Random = () => number;

/** Xorshift32. The state is an FNV-1a hash of the seed, so that similar seeds do not start alike. */
export function seededRandom(seed: string): Random {
  let state = Buffer.from(seed).reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5) || 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

export function exponential(mean: number, random: Random): number {
  return -Math.log(random()) * mean;
}

/** By the Box-Muller transform. */
export function logNormal(mean: number, sigma: number, random: Random): number {
  const normal = Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  return mean * Math.exp(sigma * normal - sigma ** 2 / 2);
}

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
