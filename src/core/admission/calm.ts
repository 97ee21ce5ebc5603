/**
 * A clock that runs while there is no queue worth the name. It stops when a queue forms. If that queue is soon gone,
 * the clock makes up the time; otherwise the spell was an overload, and its time is lost.
 */
export class Calm {
  /** When the last overload ended. */
  overloadedAt = -Infinity;
  private lostMs = 0;
  private isQueued = false;
  /** The present spell, if there is one: when it began, and until when it is known to last. */
  private since: number | undefined = undefined;
  private until = 0;

  get isStopped(): boolean {
    return this.since !== undefined;
  }

  /** All the calm time so far, in whole milliseconds. */
  read(now: number): number {
    return Math.floor((this.since ?? now) - this.lostMs);
  }

  /** Whether there has been no overload from `time` until now. A spell is one when it outlasts `briefMs`. */
  hasHeldSince(time: number, now: number, briefMs: number): boolean {
    if (this.overloadedAt > time) return false;
    return this.since === undefined || Math.max(now, this.until) - this.since <= briefMs;
  }

  observe(isQueued: boolean, now: number, briefMs: number): void {
    if (this.isQueued) this.until = Math.max(this.until, now);
    if (this.since !== undefined && now >= this.until && !(isQueued && this.isQueued)) {
      if (this.until - this.since > briefMs) {
        this.lostMs += this.until - this.since;
        this.overloadedAt = this.until;
      }
      this.since = undefined;
    }
    this.isQueued = isQueued;
    if (isQueued) this.since ??= now;
  }

  /** Stops the clock for a while, whether or not there is a queue. */
  stopFor(ms: number, now: number): void {
    this.since ??= now;
    this.until = Math.max(this.until, now + ms);
  }
}
