/** The work that is asked for counts as fitting up to this many times the slots, since it is only an estimate. */
const MARGIN = 1.15;
/** A waiver lasts this many times `maxWait` or the longest request. If the queue outlasts it, the next is far later. */
const LASTS = 6;
const PAUSE = 10;

/**
 * An automatic cap must not refuse what the backend could have served. So when slow requests are about to be refused, and
 * all the work that was asked for since the queue began would fit, they may use the room of the quick ones.
 */
export class Waiver {
  private askedMs = 0;
  private drainedAt = 0;
  private endsAt = -Infinity;
  private nextAt = -Infinity;

  /** Notes a request that has arrived. */
  ask(expectedMs: number): void {
    this.askedMs += expectedMs;
  }

  /** Notes that nothing waits. */
  drain(now: number): void {
    this.askedMs = 0;
    this.drainedAt = now;
    this.endsAt = this.nextAt = -Infinity;
  }

  holds(slots: number, longestMs: number, now: number): boolean {
    return now < this.endsAt && this.fits(slots, longestMs, now);
  }

  /** Grants one if it is due. */
  apply(slots: number, longestMs: number, maxWait: number, now: number): boolean {
    if (now < this.nextAt || !this.fits(slots, longestMs, now)) return false;
    const lastsMs = LASTS * Math.max(longestMs, Math.min(maxWait, now - this.drainedAt));
    this.endsAt = now + lastsMs;
    this.nextAt = now + PAUSE * lastsMs;
    return true;
  }

  private fits(slots: number, longestMs: number, now: number): boolean {
    return this.askedMs <= slots * (MARGIN * (now - this.drainedAt) + longestMs / 2);
  }
}
