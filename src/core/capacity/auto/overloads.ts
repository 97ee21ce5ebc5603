import { SECOND } from '../../../policy/units.js';
import { quantile } from './cohort.js';

/** A window is judged once it has this many endings and has lasted the shortest time, or has lasted the longest. */
const FEWEST = 16;
const SHORTEST_MS = 50;
const LONGEST_MS = SECOND;
/** A client is hit if this part of its requests fail. */
const HIT_PART = 0.2;
/** A client counts as present for this long after it was served. */
const PRESENT_MS = 10 * SECOND;
/** A failure that took this long is a timeout. */
const TIMEOUT_MS = SECOND;

/** A request that has left its slot. */
export interface Ending {
  client: string;
  level: number;
  startedAt: number;
  failed: boolean;
}

/** The levels during an overload: from which requests failed, and at which they typically started. */
export interface Overload {
  failedFrom: number;
  typical: number;
  /** If it was not, it may just be down. */
  wasAtWork: boolean;
}

/** Tells a backend that is overloaded from one that is down, and from one that refuses only some of its clients. */
export class Overloads {
  private endings: Ending[] = [];
  private openedAt = 0;
  private failedAt = 0;
  private timedOut = false;
  private servedClient = '';
  private servedAt = -Infinity;
  /** When a client other than `servedClient` was last served. */
  private otherServedAt = -Infinity;

  /** A window opens with a failure, so while there are none this keeps nothing. */
  add(ending: Ending, now: number): Overload | undefined {
    if (ending.failed) {
      if (this.endings.length === 0) this.openedAt = now;
      this.failedAt = now;
      this.timedOut ||= now - ending.startedAt >= TIMEOUT_MS;
    } else {
      if (ending.client !== this.servedClient) this.otherServedAt = this.servedAt;
      this.servedClient = ending.client;
      this.servedAt = now;
      if (this.endings.length === 0) return undefined;
    }
    const size = this.endings.push(ending);
    if (now - this.openedAt < (size < FEWEST ? LONGEST_MS : SHORTEST_MS)) return undefined;
    const overload = this.hitsMostClients(now) ? this.levels() : undefined;
    this.endings = [];
    this.timedOut = false;
    return overload;
  }

  /** An overloaded backend serves some requests while it fails others, or lets them time out. */
  private isAtWork(): boolean {
    return (
      this.timedOut || this.endings.some(({ failed, startedAt }) => !failed && startedAt < this.failedAt)
    );
  }

  private hitsMostClients(now: number): boolean {
    const margins = new Map<string, number>();
    for (const { client, failed } of this.endings)
      margins.set(client, (margins.get(client) ?? 0) + (failed ? 1 : 0) - HIT_PART);
    const hit = [...margins.values()].filter((margin) => margin >= 0).length;
    const othersAt = margins.has(this.servedClient) ? this.otherServedAt : this.servedAt;
    return hit > Math.max(margins.size, now - othersAt < PRESENT_MS ? 2 : 1) / 2;
  }

  private levels(): Overload {
    const levelsOf = (failed: boolean): number[] =>
      this.endings.filter((ending) => ending.failed === failed).map(({ level }) => level);
    const typical = Math.max(quantile(levelsOf(true), 0.5), quantile(levelsOf(false), 0.5));
    return { failedFrom: quantile(levelsOf(true), 1 / 8), typical, wasAtWork: this.isAtWork() };
  }
}
