import { sum } from '../../../util/sum.js';

/** A cohort closes at this size, however long it was to stay open. */
export const MOST_SAMPLES = 256;
/** The part of a cohort whose times must be known for it to be judged. */
const KNOWN_PART = 0.6;

/** A request whose service time is being measured. */
export interface Sample {
  readonly cohort: Cohort;
  readonly client: string;
  /** How many were running once it had started. */
  readonly level: number;
  readonly startedAt: number;
  /** Infinity while it runs. */
  serviceMs: number;
}

/** The value below which `part` of them lie; 0 if there are none. It sorts them in place. */
export function quantile(values: number[], part: number): number {
  return values.sort((a, b) => a - b)[Math.floor(values.length * part)] ?? 0;
}

/**
 * Requests that started one after another. They are chosen as they start and not as they end, since the first to
 * end are the quick ones.
 */
export class Cohort {
  readonly samples: Sample[] = [];
  private offered = 0;
  private ended = 0;
  private closedAt = Infinity;
  private ripeAt = Infinity;

  /** It takes every `stride`th request, until it has `fewest` and has been open for `shortestMs`. */
  constructor(
    private readonly fewest: number,
    private readonly shortestMs = 0,
    private readonly stride = 1,
  ) {}

  /** How many requests ran, on average, as these started. */
  get level(): number {
    return sum(this.samples.map(({ level }) => level)) / this.samples.length;
  }

  offer(client: string, level: number, now: number): Sample | undefined {
    if (this.closedAt <= now || this.offered++ % this.stride > 0) return undefined;
    const sample: Sample = { cohort: this, client, level, startedAt: now, serviceMs: Infinity };
    const size = this.samples.push(sample);
    const openMs = now - (this.samples[0] as Sample).startedAt;
    if (size >= MOST_SAMPLES || (size >= this.fewest && openMs >= this.shortestMs)) this.closedAt = now;
    return sample;
  }

  end(sample: Sample, now: number): void {
    sample.serviceMs = now - sample.startedAt;
    this.ended++;
  }

  /** Takes out a request whose time says nothing about the work. With too few left, it opens again. */
  discard(sample: Sample): void {
    this.samples.splice(this.samples.indexOf(sample), 1);
    if (this.samples.length < this.fewest / 2) this.closedAt = this.ripeAt = Infinity;
  }

  /** Whether all that still run are known to be among its slowest, so that there is no need to wait for them. */
  isRipe(now: number): boolean {
    const { samples, closedAt, ended } = this;
    if (closedAt === Infinity || ended <= samples.length * KNOWN_PART) return false;
    if (this.ripeAt === Infinity) {
      const times = samples.map(({ serviceMs }) => serviceMs);
      this.ripeAt = closedAt + 1.1 * quantile(times, KNOWN_PART);
    }
    return ended === samples.length || now >= this.ripeAt;
  }

  /** The time up to which its service times are all known: the age of the youngest that still runs. */
  horizon(now: number): number {
    const running = this.samples.findLast(({ serviceMs }) => serviceMs === Infinity);
    return running === undefined ? Infinity : now - running.startedAt;
  }
}
