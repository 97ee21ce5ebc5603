import { Heap, type Ranked } from '../util/heap.js';
import { sumOf } from '../util/sum.js';
import { type BackendSize, slowed, type Workers } from './slots.js';

/** Its rank is the virtual time at which it ends. */
interface Job<T> extends Ranked {
  item: T;
  workMs: number;
}

/**
 * Processor sharing: there is no worker pool, so every job starts at once, and with more jobs than `slots` all slow
 * down alike. Virtual time runs at the speed of one job, so an arrival changes no other job's rank.
 */
export class Processors<T> implements Workers<T> {
  private readonly running = new Heap<Job<T>>();
  private virtualTime = 0;
  /** The time up to which `virtualTime` has been counted. */
  private countedTo = 0;
  private finishedMs = 0;

  constructor(
    private size: BackendSize,
    private readonly finish: (item: T) => void,
  ) {}

  get inside(): number {
    return this.running.size;
  }

  get nextEnd(): number {
    const { first } = this.running;
    return first ? this.countedTo + (first.rank - this.virtualTime) / this.speed : Infinity;
  }

  offer(item: T, plainMs: number, now: number): boolean {
    this.catchUp(now);
    if (this.inside >= this.size.slots + this.size.backlog) return false;
    const workMs = slowed(plainMs, this.size, this.inside);
    this.running.add({ item, workMs, rank: this.virtualTime + workMs, order: 0, heapIndex: -1 });
    return true;
  }

  resize(slots: number, now: number): void {
    this.catchUp(now);
    this.size = { ...this.size, slots };
  }

  advance(now: number): void {
    for (let job = this.running.first; job && this.nextEnd <= now; job = this.running.first) {
      this.countedTo = this.nextEnd;
      this.virtualTime = job.rank;
      this.running.remove(job);
      this.finishedMs += job.workMs;
      this.finish(job.item);
    }
  }

  workedMs(now: number): number {
    this.catchUp(now);
    return (
      this.finishedMs + sumOf(this.running.values(), (job) => job.workMs - (job.rank - this.virtualTime))
    );
  }

  private get speed(): number {
    return Math.min(1, this.size.slots / this.inside);
  }

  /** Must come before any change of `speed`. */
  private catchUp(now: number): void {
    this.advance(now);
    this.virtualTime += (now - this.countedTo) * this.speed;
    this.countedTo = now;
  }
}
