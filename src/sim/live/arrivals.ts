import { SECOND } from '../../policy/units.js';
import { exponential, type Random, seededRandom } from '../random.js';
import { drawWork, type Work } from '../work.js';

/** `count` clients that behave alike. */
export interface Group {
  name: string;
  /** What its clients' keys begin with. Default `name`. */
  key?: string;
  /** Default 1. */
  count?: number;
  /** Requests a second, from each client. */
  rate: number;
  /** How long a request holds a slot: always the same, or drawn as in a scenario. */
  workMs: number | Work;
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

/**
 * When a group sends, and as whom. Its clients' Poisson streams add up to one such stream, in which each
 * request is from a random client. The plan depends on the seed and this group only, not on other groups.
 */
export class Arrivals {
  /** The planned time of the next request, or Infinity if there is none. */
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

  /** Gives the key of the request planned for `next`, and plans the one after. */
  take(): string {
    const { name, key = name, rotate } = this.group;
    const planned = this.next;
    this.next = this.after(planned);
    // Unlike a counter, the time does not repeat when a group is started again.
    if (rotate === true) return `${key}-${planned}`;
    return !rotate && this.count === 1 ? key : `${key}-${Math.ceil(this.random() * (rotate || this.count))}`;
  }

  /** The work of a request, in milliseconds. */
  work(): number {
    const { workMs } = this.group;
    return typeof workMs === 'number' ? workMs : drawWork(workMs, this.random);
  }

  private after(time: number): number {
    const next = time + exponential(SECOND / (this.group.rate * this.count), this.random);
    return next < this.stop ? next : Infinity;
  }
}
