import type { Flight } from '../flight.js';
import { Cohort } from './cohort.js';
import { compare } from './compare.js';
import { type Diagnosis, diagnose } from './diagnosis.js';

/** A raise adds this part of the cap, and each further one in a row half as much again, up to half of it. */
const FIRST_STEP = 1 / 16;
/** A cut leaves this many times what the backend works on, so that a few wait and it never idles. */
const HEADROOM = 1.2;
/** In cohorts: for how long a reference is good enough for a small cut, and when it is due to be measured again. */
const TRUSTED_FOR = 12;
const DUE_AFTER = 100;
/** In cohorts: for how long the cap stays under a level at which the backend failed. */
const CEILING_FOR = 30;

/** A spell at a lower level, to see how long requests take there. */
interface Probe {
  level: number;
  /** What it is to explain. */
  against: Cohort;
  isDeeper: boolean;
}

/**
 * Keeps the cap where a few requests, and no more, wait in the backend.
 *
 * Each cohort is compared with a reference from a lower level. If it is no slower, the backend has room and the cap rises.
 * If it is much slower, either requests wait or the work has become longer, and only a probe can tell which. So every
 * large cut rests on two cohorts measured moments apart.
 */
export class Search {
  probe: Probe | undefined = undefined;
  cohort: Cohort;
  /** How many cohorts have been judged. */
  age = 0;
  /** How many the backend is known to work on at once. No cut or probe goes lower. */
  known = 1;
  /** About how long a request now waits in the backend. */
  waitMs = 0;
  /** As the last cohort showed it. */
  parallel = 0;
  /** The cap before the last judgement, if that raised it. */
  private raisedFrom: number | undefined = undefined;
  /** Whether probes have shown that the reference's requests did not wait. */
  private isUnqueued = false;
  private probedAt = -Infinity;
  private step = 1 / 4;
  private ceiling = { level: Infinity, until: 0 };

  constructor(
    public cap: number,
    private reference: readonly Flight[],
    private min: number,
    private max: number,
  ) {
    this.cohort = this.setCap(cap);
  }

  /** How many may run just now. */
  get allowed(): number {
    return this.probe?.level ?? this.cap;
  }

  private get least(): number {
    return Math.max(this.min, this.known);
  }

  bound(min: number, max: number): void {
    this.min = min;
    this.max = max;
    this.probe = undefined;
    this.setCap(this.cap);
  }

  /** Falls back to a level at which the backend does not fail, and stays there for a while. */
  retreat(level: number): void {
    this.probe = undefined;
    this.ceiling = { level, until: this.age + CEILING_FOR };
    this.step = FIRST_STEP;
    this.setCap(Math.min(this.cap, level));
  }

  /** Whether a failure at this level shows at once that the last ceiling still stands. */
  isOverCeiling(level: number): boolean {
    return level > this.ceiling.level;
  }

  retreatToCeiling(): void {
    this.retreat(this.ceiling.level);
  }

  startProbe(against: Cohort, level: number, isDeeper = false): void {
    // A probe idles slots, so it goes no lower than it must to be clear of the queue.
    const deepest = Math.max(this.least, 2, Math.min(against.parallel, 0.7 * against.level));
    this.probe = { against, level: Math.min(this.cap, Math.floor(Math.max(deepest, level))), isDeeper };
    this.openCohort();
  }

  /** Gives up a probe, and takes what it was to explain for the usual time of the work. */
  abandonProbe(): void {
    if (this.probe?.isDeeper === false) this.reference = this.probe.against.flights;
    this.probe = undefined;
    this.openCohort();
  }

  /** Drops what is being measured, and goes on from a cap of at most `most`. */
  restart(most: number): void {
    this.probe = undefined;
    this.setCap(Math.min(this.cap, most));
  }

  /** Judges the cohort, if it can be yet. Only a load that `stands` is probed or cut. */
  judge(stands: boolean, now: number): void {
    const { cohort, probe } = this;
    if (!cohort.isRipe(now)) return;
    this.age++;
    this.parallel = cohort.parallel;
    if (probe !== undefined) {
      this.judgeProbe(probe, now);
      return;
    }
    const comparison = compare(this.reference, cohort.flights, now);
    if (comparison !== undefined) this.move(diagnose(comparison, cohort, now), stands);
    else {
      // Nothing like these was seen before, or they all failed.
      this.reference = cohort.flights;
      this.probedAt = -Infinity;
      this.openCohort();
    }
  }

  private move({ queued, waitMs, hasRoom, isExcessive, isQuicker }: Diagnosis, stands: boolean): void {
    const { cohort, cap, ceiling, raisedFrom } = this;
    const { level, wasCapped } = cohort;
    const since = this.age - this.probedAt;
    const mayRise = hasRoom && (cap < ceiling.level || this.age >= ceiling.until);
    const isDue = wasCapped && (isQuicker || (!mayRise && since > DUE_AFTER));
    this.waitMs = waitMs;
    this.raisedFrom = undefined;
    if (!hasRoom) this.step = FIRST_STEP;

    if (isExcessive && raisedFrom !== undefined) {
      this.cutTo(Math.min(cap - 1, Math.max(raisedFrom, level - 0.7 * queued)));
    } else if (stands && isExcessive && since < TRUSTED_FOR && queued < Math.max(2.5, 0.45 * level)) {
      this.cutTo(Math.min(cap - 1, level - queued / 2));
    } else if (stands && (isExcessive || isDue) && cap > Math.max(2, this.least)) {
      // A reference that no probe has given may have been taken in this very overload, and then `queued` errs low.
      this.startProbe(cohort, level * (since === Infinity ? 1 / 3 : isExcessive ? 1 / 2 : 2 / 3));
    } else if (wasCapped && mayRise && cap < 2 * level + 2) this.raise();
    else this.openCohort();
  }

  /** The probe's cohort becomes the reference. */
  private judgeProbe({ against, level, isDeeper }: Probe, now: number): void {
    const { cohort } = this;
    const comparison = compare(cohort.flights, against.flights, now);
    const sinceFormer = compare(this.reference, cohort.flights, now)?.ratio ?? Infinity;
    const isAsEver = this.isUnqueued && sinceFormer < 1.15;
    this.probe = undefined;
    this.reference = cohort.flights;
    this.probedAt = this.age;
    this.waitMs = 0;
    this.step = FIRST_STEP;
    this.openCohort();
    if (comparison === undefined) return;

    const diagnosis = diagnose(comparison, against, now);
    const gap = against.level - cohort.level;
    const isAllQueue = against.isQueuedInOrder && against.parallel < level;
    const queued = isAllQueue ? gap : Math.min(gap, diagnosis.queued);
    if (diagnosis.isExcessive || isAllQueue) this.cutTo(HEADROOM * (against.level - queued));
    // If the extra requests only waited, the backend may have been full during the probe too.
    const mayBeFull =
      (isAllQueue || diagnosis.waitMs > 0) && queued > 0.75 * gap && cohort.parallel < 0.8 * level;
    this.isUnqueued = isAsEver || (!mayBeFull && (isDeeper || diagnosis.waitMs > 0));
    // It seems that the work has become longer, but a change in mid-cohort looks the same. So it looks again soon.
    if (sinceFormer > 2 && !mayBeFull) this.probedAt -= DUE_AFTER;
    if (mayBeFull && !isAsEver && level > Math.max(2, this.least)) this.startProbe(cohort, 0.6 * level, true);
  }

  private raise(): void {
    const { ceiling, cap } = this;
    if (cap > 1.25 * ceiling.level + 2) ceiling.level = Infinity;
    const most = this.age < ceiling.until ? ceiling.level : Infinity;
    this.raisedFrom = cap;
    this.setCap(Math.min(Math.ceil(cap * (1 + this.step)), most));
    this.step = Math.min(1 / 2, 1.5 * this.step);
  }

  private cutTo(level: number): void {
    this.setCap(
      Math.min(this.cap, Math.max(this.known, Math.min(this.parallel, this.cap - 1), Math.ceil(level))),
    );
  }

  private setCap(cap: number): Cohort {
    this.cap = Math.max(this.min, Math.min(this.max, cap));
    return this.openCohort();
  }

  /** A cohort spans the whole level at least once, so that all of a change shows in it. While the cap is far off, a small one will do. */
  private openCohort(): Cohort {
    const size =
      this.step > 2 * FIRST_STEP ? 20 : this.probe ? (this.age < 8 ? 20 : 40) : this.age < 8 ? 32 : 64;
    this.cohort = new Cohort(size, Math.ceil(Math.min(this.allowed, 1e4) / size));
    return this.cohort;
  }
}
