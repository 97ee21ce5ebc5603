import { isDeepStrictEqual } from 'node:util';
import type { Rate } from '../../policy/units.js';
import { sumOf } from '../../util/sum.js';
import { significant } from './search.js';
import type { Setup } from './trials.js';

/** The most by which the capacity is multiplied. */
export const MOST_GROWTH = 64;
/** The answer is within this factor of the least that would do. */
const PRECISION = 1.05;

/** What differs from the present setup. */
export interface Capacity {
  concurrency?: number;
  rate?: Rate;
  /** The backend's. */
  slots?: number;
}

/** A concurrency that is no fixed number is bounded only by the backend. */
function concurrencyOf({ policy: { capacity } }: Setup): number {
  return typeof capacity.concurrency === 'number' ? capacity.concurrency : Infinity;
}

/** `factor` times the capacity, with no more let through than the backend has slots for: weights order only fairlane's queue. */
function grown(setup: Setup, factor: number): Capacity {
  const { rate, reserve } = setup.policy.capacity;
  const usable = Math.min(concurrencyOf(setup), setup.backend.slots);
  const classReserves = sumOf(Object.values(setup.policy.classes), (own) => own?.capacity?.reserve ?? 0);
  const concurrency = Math.max(Math.ceil(usable * factor), reserve + 1, classReserves + 1);
  const growsRate = rate !== undefined && rate.amount !== Infinity && factor > 1;
  return {
    ...(concurrency !== concurrencyOf(setup) && { concurrency }),
    ...(concurrency > setup.backend.slots && { slots: concurrency }),
    ...(growsRate && { rate: { ...rate, amount: significant(rate.amount * factor, 2) } }),
  };
}

function resized({ policy, backend }: Setup, { slots = backend.slots, ...caps }: Capacity): Setup {
  const growth = slots === backend.slots ? 1 : slots / backend.slots;
  const changes = backend.changes?.map((change) => ({ ...change, slots: Math.ceil(change.slots * growth) }));
  return {
    policy: { ...policy, capacity: { ...policy.capacity, ...caps } },
    backend: { ...backend, slots, changes },
  };
}

/** About the least capacity on which `solve` finds something, with what it found. */
export async function leastCapacity<T>(
  setup: Setup,
  solve: (setup: Setup) => Promise<T | undefined>,
): Promise<{ capacity: Capacity; found: T } | undefined> {
  let least: { capacity: Capacity; found: T } | undefined;
  const failed: Capacity[] = [{}];
  const suffices = async (capacity: Capacity): Promise<boolean> => {
    if (isDeepStrictEqual(capacity, least?.capacity)) return true;
    if (failed.some((other) => isDeepStrictEqual(capacity, other))) return false;
    const found = await solve(resized(setup, capacity));
    if (found === undefined) failed.push(capacity);
    else least = { capacity, found };
    return found !== undefined;
  };

  let high = 1;
  while (!(await suffices(grown(setup, high)))) {
    high *= 2;
    if (high > MOST_GROWTH) return undefined;
  }
  for (let low = Math.max(1, high / 2); high / low > PRECISION; ) {
    const middle = Math.sqrt(low * high);
    if (await suffices(grown(setup, middle))) high = middle;
    else low = middle;
  }
  // Where there are both slots and a rate, only one of them may be short.
  const { rate, ...slots } = grown(setup, high);
  if (rate !== undefined && !(await suffices({ rate }))) await suffices(slots);
  return least;
}
