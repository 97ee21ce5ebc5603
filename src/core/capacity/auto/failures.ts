import { sumOf } from '../../../util/sum.js';
import type { Flight } from '../flight.js';

/** A window of endings is judged at this size, or at twice its latest failure's level if that is more, so that it covers all who were running. */
const WINDOW = 16;
/** A client is hit if this part of its requests fail. */
const HIT_PART = 0.2;
/** A client counts as present for this many endings after it was served. */
const PRESENT = 200;
/** After so many cuts in a row that did not make failures rarer, their cause is taken to be another. */
const VAIN_CUTS = 3;

interface Ending {
  flight: Flight;
  failed: boolean;
}

const median = (values: number[]): number => values.sort((a, b) => a - b)[values.length >> 1] ?? 0;

/** Whether the first levels are higher than the second, by Welch's test. */
function areHigher(first: number[], second: number[]): boolean {
  const [a, b] = [first, second].map((levels) => {
    const mean = sumOf(levels, (level) => level) / levels.length;
    return { mean, variance: sumOf(levels, (level) => (level - mean) ** 2) / levels.length ** 2 };
  });
  return (
    a !== undefined &&
    b !== undefined &&
    a.mean - b.mean > Math.max(0.5, 3 * Math.sqrt(a.variance + b.variance))
  );
}

/**
 * Tells a backend that fails because it is overloaded from one that is down, fails at random, or refuses only some of
 * its clients. One with a short backlog fails before its times show anything.
 */
export class Failures {
  private window: Ending[] = [];
  private readonly servedLevels: number[] = [];
  private failedLevel = 0;
  private endings = 0;
  private lastServed = { client: '', at: -Infinity };
  /** When a client other than the last was served. */
  private otherServedAt = -Infinity;
  private vain = { cuts: 0, part: Infinity };

  /** Gives the most that the backend takes, if this ending shows an overload. `isCapped` says that the cap holds requests back. */
  add(ending: Ending, isCapped: boolean): number | undefined {
    const { client, level } = ending.flight;
    this.endings++;
    if (ending.failed) this.failedLevel = level;
    else {
      if (this.servedLevels.push(level) > WINDOW) this.servedLevels.shift();
      if (client !== this.lastServed.client) this.otherServedAt = this.lastServed.at;
      this.lastServed.client = client;
      this.lastServed.at = this.endings;
      if (this.window.length === 0) return undefined;
    }
    if (this.window.push(ending) < Math.max(WINDOW, 2 * this.failedLevel)) return undefined;
    const { window } = this;
    this.window = [];
    return this.hitsMostClients(window) ? this.judge(window, isCapped) : undefined;
  }

  private judge(window: Ending[], isCapped: boolean): number | undefined {
    const failures = window.filter(({ failed }) => failed);
    const levels = failures.map(({ flight }) => flight.level);
    const part = failures.length / window.length;
    // While the load falls, all earlier levels are higher than the latest. So those served beside the failures count too.
    const beside = window.filter(({ failed }) => !failed).map(({ flight }) => flight.level);
    if (!areHigher(levels, this.servedLevels) || (beside.length > 1 && !areHigher(levels, beside))) {
      // Under a cap all start at the same level, so only a cut can tell whether the level is the cause.
      if (!isCapped || part === 1) return undefined;
      this.vain = { cuts: part > this.vain.part / 2 ? this.vain.cuts + 1 : 0, part };
      if (this.vain.cuts >= VAIN_CUTS) return undefined;
    }
    const level = median(levels);
    // Where a failure came at once, the older requests that still ran are what the backend will take.
    return Math.max(
      1,
      Math.min(
        level - 1,
        Math.max(Math.floor(level / 2), median(failures.map(({ flight }) => flight.ahead))),
      ),
    );
  }

  private hitsMostClients(window: Ending[]): boolean {
    const margins = new Map<string, number>();
    for (const { flight, failed } of window)
      margins.set(flight.client, (margins.get(flight.client) ?? 0) + Number(failed) - HIT_PART);
    const hit = [...margins.values()].filter((margin) => margin >= 0).length;
    const othersAt = margins.has(this.lastServed.client) ? this.otherServedAt : this.lastServed.at;
    return hit > Math.max(margins.size, this.endings - othersAt < PRESENT ? 2 : 1) / 2;
  }
}
