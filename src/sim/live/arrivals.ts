import { SECOND } from '../../policy/units.js';
import { drawWork, exponential, type Random, seededRandom, type Work } from '../random.js';
import type { Fate } from '../tally.js';

/** `count` clients that behave alike. */
export interface Group extends Senders {
  /** Requests a second, from each client, whatever became of earlier ones. */
  rate: number;
}

/** One client that sends `concurrency` requests at once, and another whenever one of them has ended. */
export interface Batch extends Omit<Senders, 'count' | 'rotate'> {
  concurrency: number;
}

interface Senders {
  name: string;
  /** What its clients' keys begin with. Default `name`. */
  key?: string;
  /** Default 1. */
  count?: number;
  /** How long a request holds a slot: always the same, or drawn as in a scenario. */
  workMs: number | Work;
  /** A caller gives up after this long, and closes its connection. */
  timeoutMs?: number | undefined;
  /** When it begins and ends, counted from when it is started. By default it sends throughout. */
  startMs?: number;
  stopMs?: number | undefined;
  /** Default GET, and /. */
  method?: string;
  path?: string;
  headers?: Record<string, string>;
  /** Every request has a key never seen before, or a random one from a pool of this size. */
  rotate?: boolean | number;
}

/** When the requests of a group or a batch leave. */
export interface Stream {
  readonly group: Senders;
  /** The planned time of the next request, or Infinity if there is none. */
  readonly next: number;
  /** Gives the key of the request planned for `next`, and plans the one after. */
  take(): string;
  /** The work of a request, in milliseconds. */
  work(): number;
  /** For a stream whose plan depends on its answers. */
  ended?(fate: Fate, now: number): void;
}

const workOf = ({ workMs }: Senders, random: Random): number =>
  typeof workMs === 'number' ? workMs : drawWork(workMs, random);

/**
 * When a group sends, and as whom. Its clients' Poisson streams add up to one such stream, in which each
 * request is from a random client. The plan depends on the seed and this group only, not on other groups.
 */
export class Arrivals implements Stream {
  next: number;
  private readonly random: Random;
  private readonly count: number;
  private readonly stop: number;

  constructor(
    readonly group: Group,
    seed: number,
    start: number,
  ) {
    this.count = group.count ?? 1;
    if (!(group.rate > 0 && group.rate < Infinity && Number.isInteger(this.count) && this.count > 0)) {
      throw new RangeError(
        `${group.name}: expected a rate above 0 and a whole count above 0, got ${group.rate} and ${this.count}`,
      );
    }
    this.random = seededRandom(`${seed}:${group.name}`);
    this.stop = start + (group.stopMs ?? Infinity);
    this.next = this.after(start + (group.startMs ?? 0));
  }

  take(): string {
    const { name, key = name, rotate } = this.group;
    const planned = this.next;
    this.next = this.after(planned);
    // Unlike a counter, the time does not repeat when a group is started again.
    if (rotate === true) return `${key}-${planned}`;
    return !rotate && this.count === 1 ? key : `${key}-${Math.ceil(this.random() * (rotate || this.count))}`;
  }

  work(): number {
    return workOf(this.group, this.random);
  }

  private after(time: number): number {
    const next = time + exponential(SECOND / (this.group.rate * this.count), this.random);
    return next < this.stop ? next : Infinity;
  }
}

/** A batch's callers. One that was not served pauses for a second, as a polite client does. */
export class ClosedLoop implements Stream {
  /** When each caller with no request open sends, soonest first. */
  private readonly due: number[];
  private readonly random: Random;
  private readonly stop: number;

  constructor(
    readonly group: Batch,
    seed: number,
    start: number,
  ) {
    this.random = seededRandom(`${seed}:${group.name}`);
    this.stop = start + (group.stopMs ?? Infinity);
    this.due = Array(group.concurrency).fill(start + (group.startMs ?? 0));
  }

  get next(): number {
    return this.due[0] ?? Infinity;
  }

  take(): string {
    this.due.shift();
    return this.group.key ?? this.group.name;
  }

  work(): number {
    return workOf(this.group, this.random);
  }

  ended(fate: Fate, now: number): void {
    const at = fate === 'served' ? now : now + SECOND;
    if (at < this.stop) this.due.splice(this.due.findLastIndex((other) => other <= at) + 1, 0, at);
  }
}
