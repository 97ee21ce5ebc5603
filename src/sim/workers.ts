import { Heap, type Ranked } from '../util/heap.js';
import { Chain, type Chained } from '../util/list.js';
import { sumOf } from '../util/sum.js';

export interface BackendSize {
  /** Requests worked on at a time. */
  slots: number;
  /** Requests that may wait for a slot. */
  backlog: number;
  /** How much longer a request takes for each `slots` others that are running or waiting when it starts. */
  slowdown?: number | undefined;
}

function slowed(workMs: number, { slots, slowdown = 0 }: BackendSize, others: number): number {
  return workMs * (1 + (slowdown * others) / slots);
}

/** What does a backend's work, with time as an argument. */
export interface Workers<T> {
  /** How many jobs are running or waiting. */
  readonly inside: number;
  readonly nextEnd: number;
  /** False when every slot and the backlog are taken. */
  offer(item: T, workMs: number, now: number): boolean;
  resize(slots: number, now: number): void;
  /** Finishes every job that has ended by `now`. */
  advance(now: number): void;
  /** The work done so far, unfinished jobs included. Time lost to a late timer is not work. */
  workedMs(now: number): number;
}

/** Its rank is when it ends: under `Processors`, in their virtual time. */
interface Job<T> extends Ranked, Chained<Job<T>> {
  item: T;
  workMs: number;
}

/**
 * A pool of workers and its first-come backlog. A waiting job starts when the one
 * before it was due to end, not when that was noticed, so late timers do not shrink the capacity.
 */
export class Slots<T> implements Workers<T> {
  private readonly running = new Heap<Job<T>>();
  private readonly waiting = new Chain<Job<T>>();
  private finishedMs = 0;

  constructor(
    private size: BackendSize,
    private readonly finish: (item: T) => void,
  ) {}

  get inside(): number {
    return this.running.size + this.waiting.size;
  }

  get nextEnd(): number {
    return this.running.first?.rank ?? Infinity;
  }

  offer(item: T, workMs: number, now: number): boolean {
    this.advance(now);
    const job = { item, workMs, rank: 0, order: 0, heapIndex: -1, previous: undefined, next: undefined };
    if (this.running.size < this.size.slots) this.start(job, now);
    else if (this.waiting.size < this.size.backlog) this.waiting.push(job);
    else return false;
    return true;
  }

  /** What is running when slots are taken away runs to its end. */
  resize(slots: number, now: number): void {
    this.advance(now);
    this.size = { ...this.size, slots };
    this.fill(now);
  }

  advance(now: number): void {
    for (let job = this.running.first; job && job.rank <= now; job = this.running.first) {
      this.running.remove(job);
      this.finishedMs += job.workMs;
      this.fill(job.rank);
      this.finish(job.item);
    }
  }

  workedMs(now: number): number {
    this.advance(now);
    return this.running.values().reduce((sum, job) => sum + job.workMs - (job.rank - now), this.finishedMs);
  }

  private fill(at: number): void {
    while (this.running.size < this.size.slots && this.waiting.size > 0)
      this.start(this.waiting.shift() as Job<T>, at);
  }

  private start(job: Job<T>, at: number): void {
    job.workMs = slowed(job.workMs, this.size, this.inside);
    job.rank = at + job.workMs;
    this.running.add(job);
  }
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
    this.running.add({
      item,
      workMs,
      rank: this.virtualTime + workMs,
      order: 0,
      heapIndex: -1,
      previous: undefined,
      next: undefined,
    });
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
