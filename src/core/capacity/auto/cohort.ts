import { sum, sumOf } from '../../../util/sum.js';
import type { Flight } from '../flight.js';
import { type Comparison, timeOf } from './compare.js';

/** Requests that started one after another. They are chosen as they start, since the first to end are the quick ones. */
export class Cohort {
  /** Whether the cap held requests back while it was open. */
  wasCapped = false;
  private offered = 0;

  /** It takes every `stride`th request until it has `size`. */
  constructor(
    private readonly size: number,
    private readonly stride = 1,
    readonly flights: Flight[] = [],
  ) {}

  get isFull(): boolean {
    return this.flights.length >= this.size;
  }

  /** How many ran, on average, as these started. */
  get level(): number {
    return sumOf(this.flights, ({ level }) => level) / this.flights.length;
  }

  /**
   * How many requests the backend was seen to work on at once. It errs low where all take equally long. A few that bypass
   * the backend's queue, such as static files, do not count.
   */
  get parallel(): number {
    const counts = this.flights.filter(({ ms }) => ms < Infinity).map(({ ahead }) => ahead + 1);
    return counts.sort((a, b) => a - b)[Math.floor(0.8 * counts.length)] ?? 1;
  }

  /**
   * Whether they ended nearly in order although their times differ widely. Without a queue the quick ones would have
   * overtaken far more. Very uneven work blurs every comparison of times, but shows a queue in this way.
   */
  get isQueuedInOrder(): boolean {
    const { level, parallel } = this;
    const times = this.flights
      .map(({ ms }) => ms)
      .filter(Number.isFinite)
      .sort((a, b) => a - b);
    const quickMs = times[Math.floor(0.2 * times.length)] ?? 0;
    const unqueued = level * (1 - sumOf(times, (ms) => Math.min(ms, quickMs)) / sum(times));
    return parallel > 1 && unqueued > Math.max(level / 3, 1.5 * parallel + 1);
  }

  /** How many of those that ran with it only waited in the backend, beyond those that did with a reference. By Little's law. */
  queued({ extraMs }: Comparison, now: number): number {
    const { flights, level, stride } = this;
    const spanMs = (flights.at(-1)?.startedAt ?? 0) - (flights[0]?.startedAt ?? 0);
    // Each errs high in its own case: the first if long requests of an earlier cohort hold slots, the second after a burst.
    const perMs = Math.min(level / this.meanMs(now), ((flights.length - 1) * stride) / spanMs);
    return Math.min(0.95 * level, extraMs * perMs);
  }

  /** Whether it is full, and those that still run are among its slowest, so that there is no need to wait for them. */
  isRipe(now: number): boolean {
    if (!this.isFull) return false;
    const running = this.flights.filter(({ ms }) => ms === Infinity);
    const youngest = running.at(-1);
    return (
      youngest === undefined ||
      (running.length < this.size / 4 && now - youngest.startedAt > this.meanMs(now))
    );
  }

  /** One that is complete already. */
  static of(flights: Flight[]): Cohort {
    return new Cohort(flights.length, 1, flights);
  }

  offer(flight: Flight): void {
    if (!this.isFull && this.offered++ % this.stride === 0) this.flights.push(flight);
  }

  meanMs(now: number): number {
    const timed = this.flights.filter(({ ms }) => !Number.isNaN(ms));
    return sumOf(timed, (flight) => timeOf(flight, now)) / timed.length;
  }
}
