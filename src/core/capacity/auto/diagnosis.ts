import type { Cohort } from './cohort.js';
import type { Comparison } from './compare.js';

/** In standard deviations. */
const SURE = 2;
const VERY_SURE = 3;

/** What the requests that run beyond a reference's level do to the backend. */
export interface Diagnosis {
  /** How many of them only wait in it, and for how long if that is sure. */
  queued: number;
  waitMs: number;
  /** None of them waits. */
  hasRoom: boolean;
  /** More of them wait than it takes to keep the backend busy. */
  isExcessive: boolean;
  /** They are quicker than the reference, which is therefore out of date. */
  isQuicker: boolean;
}

export function diagnose(comparison: Comparison, cohort: Cohort, now: number): Diagnosis {
  const { ratio, certainty, extraMs } = comparison;
  const { level } = cohort;
  const isSlower = certainty > SURE && ratio > 1.1;
  const isInOrder = cohort.isQueuedInOrder;
  const queued = Math.max(cohort.queued(comparison, now), isInOrder ? level - 1.5 * cohort.parallel : 0);
  const isBarelySlower = queued < Math.max(0.5, 0.08 * level) && ratio < (isSlower ? 1.25 : 1.6);
  return {
    queued,
    waitMs: isSlower ? extraMs : 0,
    hasRoom: (isBarelySlower && !isInOrder) || (!isSlower && cohort.parallel > 0.85 * level),
    isExcessive: isInOrder || (isSlower && (queued > Math.max(1.5, 0.3 * level) || ratio > 2.5)),
    isQuicker: ratio < (certainty < -VERY_SURE ? 0.8 : 0.4),
  };
}
