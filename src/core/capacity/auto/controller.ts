import type { Outcome } from '../settlement.js';
import { Ceiling } from './ceiling.js';
import type { Cohort, Sample } from './cohort.js';
import { Lulls } from './lulls.js';
import { Search } from './search.js';

/** A request in a slot, as the controller knows it. */
export interface Flight {
  readonly client: string;
  readonly level: number;
  readonly startedAt: number;
  readonly sample: Sample | undefined;
}

/** How many requests hold a slot, and how many wait for one. */
export interface Load {
  running: number;
  waiting: number;
}

/**
 * `concurrency: auto`. It is told when requests start and end, and says how many may run. It has no timer and knows
 * nothing of the scheduler: it gathers cohorts for the search, and failures for the ceiling.
 */
export class Controller {
  private readonly search = new Search();
  private readonly ceiling = new Ceiling();
  private readonly lulls = new Lulls();
  /** How many may run just now: the cap, or fewer around a probe. */
  allowed = this.search.cap;
  private cohort: Cohort = this.search.nextCohort(0);
  /** Completions since the cohort opened, and the level and throughput of the last one outside a probe. */
  private readonly tally = { since: 0, completions: 0 };
  private level = 0;
  private throughput = 0;
  private withholds = false;

  get cap(): number {
    return this.search.cap;
  }

  bound(min: number, max: number): void {
    this.search.bound(min, max);
    this.abandonProbe();
    this.allowed = this.cap;
  }

  /** `level` is how many run, this one included. */
  start(client: string, level: number, now: number): Flight {
    const { cohort, tally, search } = this;
    if (cohort.samples.length === 0) {
      tally.since = now;
      tally.completions = 0;
    }
    const isSettled = search.probe
      ? level <= search.probe.level
      : level <= this.cap && this.allowed === this.cap;
    return {
      client,
      level,
      startedAt: now,
      sample: isSettled ? cohort.offer(client, level, now) : undefined,
    };
  }

  /** `load` no longer counts this request. */
  end({ client, level, startedAt, sample }: Flight, outcome: Outcome, load: Load, now: number): void {
    const { search } = this;
    if (outcome === 'ok') {
      sample?.cohort.end(sample, now);
      this.tally.completions++;
    } else sample?.cohort.discard(sample);

    const failed = outcome === 'overload';
    if (outcome !== 'ignore') {
      const lower = this.ceiling.retreatAfter({ client, level, startedAt, failed }, this.cap, now);
      if (lower !== undefined) {
        search.retreat(lower);
        this.lulls.noteOverload(now);
        this.cohort = search.nextCohort(this.throughput);
      }
    }
    this.watchForLull(load, now);
    // Nobody waited before this probe, so a queue that builds up shows that the backend was not full.
    const against = search.probe?.against;
    if (against && !against.pressed && load.waiting > 2 * this.level) this.abandonProbe();
    else if (this.cohort.isRipe(now)) this.judge(load, now);
    this.approach(search.probe?.level ?? this.cap, load, failed);
  }

  private watchForLull({ running, waiting }: Load, now: number): void {
    const { search, lulls, cap } = this;
    if (search.probe || running + waiting > Math.min(this.level, cap) / 2)
      lulls.noteLoad(waiting > 0 && running + 1 >= cap, now);
    else if (lulls.noteLull(now)) search.widen(this.ceiling.allowance(cap, now));
  }

  private judge({ running, waiting }: Load, now: number): void {
    const { search, cohort, tally, cap } = this;
    const allowance = this.ceiling.allowance(cap, now);
    if (search.probe) search.judgeProbe(cohort, search.probe, allowance, now);
    else {
      this.level = cohort.level;
      this.throughput = tally.completions / (now - tally.since || 1);
      // Two clients that may each have half of an odd cap leave one slot free.
      const atCap = cohort.samples.filter(({ level }) => level >= cap - (cap % 2)).length;
      const pressed =
        atCap >= cohort.samples.length / 10 || (search.starting && waiting > 0 && running + 1 >= cap);
      const standing = this.lulls.isStanding(pressed, now);
      search.judge({ cohort, throughput: this.throughput, pressed }, standing, allowance, now);
    }
    this.cohort = search.nextCohort(this.throughput);
  }

  private abandonProbe(): void {
    this.search.probe = undefined;
    this.cohort = this.search.nextCohort(this.throughput);
  }

  /**
   * On the way down every other slot that frees is withheld, so that requests never stop starting. On the way up
   * each gives two, so that they do not start in a lump.
   */
  private approach(target: number, { running, waiting }: Load, failed: boolean): void {
    if (this.allowed <= target) {
      this.allowed = this.search.starting || waiting === 0 ? target : Math.min(target, this.allowed + 1);
      return;
    }
    this.withholds = !this.withholds;
    const lower = Math.min(this.allowed, running + 1) - (this.withholds || failed ? 1 : 0);
    this.allowed = Math.max(target, Math.min(this.cap, lower));
  }
}
