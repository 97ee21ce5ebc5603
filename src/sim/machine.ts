import { HOUR } from '../policy/units.js';
import { type BackendSize, Processors, Slots, type Workers } from './workers.js';

/** A request that hangs fails after this long, so that a run ends even if nothing has a timeout. */
const HANG_MS = HOUR;

export interface Outage {
  start: number;
  stop?: number | undefined;
  /** The part of the requests that it strikes, from 0 to 1. */
  share: number;
  /** How long they take to fail. With Infinity they hang. */
  failAfter: number;
}

export interface MachineModel extends BackendSize {
  /** Whether `slots` are processors that all requests inside share, and not a pool of workers. */
  shared?: boolean | undefined;
  /** What becomes of a request that finds the backlog full. */
  overflow?: 'fail' | 'hang' | undefined;
  outages?: readonly Outage[] | undefined;
}

/**
 * What a backend does with its requests, with time as an argument: the simulator and the live model both run this.
 * `answer` hears of each request once, and whether it succeeded.
 */
export class Machine<T> {
  /** The most requests that were ever inside. Those that hang are lost, and do not count. */
  mostInside = 0;
  private readonly workers: Workers<T>;
  /** Requests that only wait, and then succeed or fail. */
  private readonly polling: Slots<T>;
  private readonly failing: Slots<T>;
  private readonly hanging: Slots<T>;
  /** An outage strikes a request each time that its shares add up to one. */
  private strikes = 0;

  constructor(
    private readonly model: MachineModel,
    private readonly answer: (item: T, worked: boolean) => void,
  ) {
    const waiting = (worked: boolean): Slots<T> =>
      new Slots({ slots: Infinity, backlog: 0 }, (item) => answer(item, worked));
    this.workers = new (model.shared ? Processors : Slots)<T>(model, (item) => answer(item, true));
    this.polling = waiting(true);
    this.failing = waiting(false);
    this.hanging = waiting(false);
  }

  get nextEnd(): number {
    return Math.min(this.workers.nextEnd, this.polling.nextEnd, this.failing.nextEnd, this.hanging.nextEnd);
  }

  /** Takes a request. True if it went to the workers. */
  send(item: T, workMs: number, usesSlot: boolean, now: number): boolean {
    this.advance(now);
    const outage = this.striking(now);
    const isTaken = !outage && (usesSlot ? this.workers : this.polling).offer(item, workMs, now);
    if (!isTaken) this.fail(item, outage?.failAfter ?? (this.model.overflow === 'hang' ? Infinity : 0), now);
    this.mostInside = Math.max(
      this.mostInside,
      this.workers.inside + this.polling.inside + this.failing.inside,
    );
    return isTaken && usesSlot;
  }

  /** Answers every request that has ended by `now`. */
  advance(now: number): void {
    this.workers.advance(now);
    this.polling.advance(now);
    this.failing.advance(now);
    this.hanging.advance(now);
  }

  resize(slots: number, now: number): void {
    this.workers.resize(slots, now);
  }

  workedMs(now: number): number {
    return this.workers.workedMs(now);
  }

  private striking(now: number): Outage | undefined {
    const outage = this.model.outages?.find(({ start, stop = Infinity }) => start <= now && now < stop);
    if (outage === undefined) return undefined;
    this.strikes += outage.share;
    // Ten tenths add up to a little less than one.
    if (this.strikes < 1 - 1e-9) return undefined;
    this.strikes--;
    return outage;
  }

  private fail(item: T, afterMs: number, now: number): void {
    if (afterMs === 0) this.answer(item, false);
    else if (afterMs === Infinity) this.hanging.offer(item, HANG_MS, now);
    else this.failing.offer(item, afterMs, now);
  }
}
