import type { Cohort } from './cohort.js';
import { compare } from './comparison.js';

/** In standard deviations. */
const SURE = 1.8;
const VERY_SURE = 3;
/** A smaller change of service time does not count, however sure it is. */
const LEAST_RATIO = 1.12;

/** A cohort, and what went on while it ran. */
export interface Measurement {
  cohort: Cohort;
  /** Completions in a millisecond. */
  throughput: number;
  /** Whether the cap held requests back. */
  pressed: boolean;
}

/** What the requests that run beyond the reference's level do to the backend. */
export interface Diagnosis {
  slower: boolean;
  muchSlower: boolean;
  quicker: boolean;
  ratio: number;
  /** How many more of the running requests only wait, in the backend, than did at the reference. */
  queued: number;
  /** More of them do than it takes to keep the backend busy. */
  excessive: boolean;
}

export function diagnose(
  reference: Cohort,
  { cohort, throughput, pressed }: Measurement,
  now: number,
): Diagnosis {
  const { certainty, ratio, extraMs, proportional, quickMs } = compare(reference, cohort, now);
  const { level } = cohort;
  const slower = certainty > (pressed ? SURE : VERY_SURE) && ratio > LEAST_RATIO;
  // Behind a few slots and uneven work, waits vary so much that the typical one understates the mean.
  const atLeast = ratio > 4 ? Math.min(0.45 * level, 5) : 0;
  const queued = Math.max(atLeast, proportional ? level * (1 - 1 / ratio) : extraMs * throughput);
  // Less is tolerated where the wait doubles the time of the quick requests.
  const tolerated = Math.min(0.3 * level, extraMs > quickMs ? 0.1 * level + 1 : Infinity);
  return {
    slower,
    muchSlower: certainty > VERY_SURE && ratio > 1.3,
    quicker: certainty < -VERY_SURE && ratio < 1 / LEAST_RATIO,
    ratio,
    queued,
    excessive: slower && queued > Math.max(1.5, tolerated),
  };
}
