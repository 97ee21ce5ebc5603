import { SECOND } from '../../../policy/units.js';
import { type Ending, Overloads } from './overloads.js';

/** How long the cap stays under a level at which requests failed, before it tries that again. */
const RETRY_MS = 3 * SECOND;
const RETREAT = 0.75;

/**
 * The level past which the backend fails requests. One with a short backlog gets there before its service times
 * show anything, so the cap has to remember it.
 */
export class Ceiling {
  private level = Infinity;
  private hitAt = -Infinity;
  /** When a request last failed at or under the ceiling, and so for some other reason. */
  private strayAt = -Infinity;
  private readonly overloads = new Overloads();

  /** Gives a lower cap, if this ending calls for one. */
  retreatAfter(ending: Ending, cap: number, now: number): number | undefined {
    // What started under a higher cap has been answered already.
    if (ending.startedAt < this.hitAt) return undefined;
    if (ending.failed && ending.level <= this.level) this.strayAt = now;
    else if (ending.failed && cap > this.level && now - this.strayAt > SECOND) {
      this.hitAt = now;
      return this.level;
    }
    const overload = this.overloads.add(ending, now);
    if (overload === undefined) return undefined;
    const lower = Math.floor(RETREAT * overload.typical);
    // A backend that serves nothing is down, unless it is getting all that the cap allows: then it may have collapsed.
    if (lower >= cap || (!overload.wasAtWork && overload.typical < cap)) return undefined;
    if (overload.wasAtWork) this.level = Math.max(1, lower, overload.failedFrom - 1);
    this.hitAt = now;
    return lower;
  }

  /** The highest cap that may follow `cap`, which has done well. One well past the ceiling shows that it is gone. */
  allowance(cap: number, now: number): number {
    if (cap > 1.25 * this.level + 2) this.level = Infinity;
    return now - this.hitAt < RETRY_MS ? Math.max(cap, this.level) : Infinity;
  }
}
