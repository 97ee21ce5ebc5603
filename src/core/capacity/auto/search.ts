import { SECOND } from '../../../policy/units.js';
import { Cohort, MOST_SAMPLES } from './cohort.js';
import { type Diagnosis, diagnose, type Measurement } from './diagnosis.js';

/** High enough that a cold start refuses nobody, and low enough to come down from in a few probes. */
const FIRST_CAP = 64;
/** A raise adds this part of the cap, and each further one in a row twice the last, up to all of it. */
const FIRST_STEP = 1 / 16;
const BURST_STEP = 1.25;
const COHORT_MS = 100;
/** Counted in the time that a probe took: for how long its reference is trusted, and when it is due again. */
const TRUSTED_FOR = 20;
const DUE_AFTER = 50;
const SOONEST_DUE_MS = 10 * SECOND;

/** A spell at a lower level, to see how long requests take there. */
export interface Probe {
  level: number;
  /** What it is to be compared with. */
  against: Measurement;
  /** The reference from before this run of probes, and whether this one follows another. */
  former: Cohort;
  isDeeper: boolean;
  startedAt: number;
}

/**
 * Moves the cap to where a few requests, and no more, wait in the backend.
 *
 * Each cohort is compared with a reference from a lower level. If it is no slower, the backend has room and the cap
 * rises. If it is much slower, either requests wait or the work has changed, and only a probe can tell which: so every
 * large cut rests on two cohorts measured moments apart, and never on a time remembered from long ago.
 */
export class Search {
  cap = FIRST_CAP;
  probe: Probe | undefined = undefined;
  /** Until the first sign of a limit, cohorts are short and each raise doubles the cap. */
  starting = true;
  private min = 1;
  private max = Infinity;
  private reference: Cohort | undefined = undefined;
  private step = 1;
  /** How many cohorts in a row have had an excessive queue. */
  private excesses = 0;
  /** Far from the goal, or while the load may yet change, small cohorts will do. */
  private isFar = true;
  private trustedUntil = 0;
  private probeDueAt = Infinity;
  private highestProbed = 2;

  bound(min: number, max: number): void {
    this.min = min;
    this.max = max;
    this.setCap(this.cap);
  }

  nextCohort(throughput: number): Cohort {
    if (this.starting) return new Cohort(this.reference === undefined ? 16 : 32);
    const stride = Math.ceil((throughput * COHORT_MS) / MOST_SAMPLES) || 1;
    return new Cohort(this.isFar ? 32 : 64, COHORT_MS, stride);
  }

  /** Falls back to a cap at which the backend does not fail. */
  retreat(cap: number): void {
    this.setCap(cap);
    this.probe = undefined;
    this.starting = false;
    this.step = FIRST_STEP;
    // A reference that no probe has given may have been taken in this very overload.
    if (this.trustedUntil === 0) this.probeDueAt = 0;
  }

  /** Makes more room for bursts like the one that has just drained. */
  widen(allowance: number): void {
    this.setCap(Math.min(allowance, Math.ceil(this.cap * BURST_STEP)));
  }

  /** Takes in a cohort that ran under the cap. Only `standing` load is probed or cut, and no raise passes `allowance`. */
  judge(measurement: Measurement, standing: boolean, allowance: number, now: number): void {
    const { cohort, pressed } = measurement;
    const { reference = cohort } = this;
    const { level } = cohort;
    if (this.reference === undefined) {
      this.reference = cohort;
      this.probeDueAt = Math.min(this.probeDueAt, now + SOONEST_DUE_MS);
      if (this.starting) return;
    }
    const diagnosis = this.diagnose(reference, measurement, now);
    const { slower, quicker, queued, excessive } = diagnosis;
    this.isFar ||= !standing;
    this.excesses = excessive && standing ? this.excesses + 1 : 0;

    const alarming = queued > (now < this.trustedUntil ? 0.55 : 0.35) * level || this.excesses > 3;
    const unverified = pressed ? quicker || now > this.probeDueAt : level > 2 * this.highestProbed;
    if (standing && ((excessive && alarming) || unverified)) {
      const probe = { against: measurement, former: reference, isDeeper: false, startedAt: now };
      this.startProbe(depthFor(level, diagnosis), probe);
    } else if (this.excesses > 1) {
      this.setCap(Math.min(this.cap - 1, Math.ceil(level - Math.min(queued, level - reference.level) / 2)));
    } else if (pressed && !slower) this.raise(allowance);
    if (!standing && (quicker || (!slower && level < reference.level))) this.reference = cohort;
  }

  /** Takes in the cohort of the probe under way, which becomes the reference. */
  judgeProbe(cohort: Cohort, probe: Probe, allowance: number, now: number): void {
    const { against, former, isDeeper, startedAt } = probe;
    this.probe = undefined;
    this.reference = cohort;
    this.excesses = 0;
    this.trustedUntil = now + TRUSTED_FOR * (now - startedAt);
    this.probeDueAt = now + Math.max(SOONEST_DUE_MS, DUE_AFTER * (now - startedAt));

    const { level } = against.cohort;
    const gap = level - cohort.level;
    const { slower, queued, excessive } = this.diagnose(cohort, against, now);
    // If all that ran beyond the probe only waited, the backend may have been full at the probe too.
    const wasFull = excessive && queued > 0.8 * gap;
    if (excessive) {
      const lower = Math.min(level - 0.7 * Math.min(queued, gap), wasFull ? 1.4 * cohort.level : Infinity);
      this.setCap(Math.min(this.cap - (isDeeper ? 0 : 1), Math.ceil(lower)));
    } else if (isDeeper && slower) this.setCap(Math.min(this.cap, Math.ceil(level)));
    const measurement = { ...against, cohort, pressed: true };
    const since = diagnose(former, measurement, now);
    const isStillSlow = since.muchSlower && (slower || !isDeeper);
    if ((wasFull || isStillSlow) && probe.level > Math.max(3, this.min)) {
      const factor =
        isStillSlow && since.ratio > 3 && probe.level > 8 ? 3 : isStillSlow || gap > 0.4 * level ? 2 : 1.5;
      this.startProbe(probe.level / factor, { against: measurement, former, isDeeper: true, startedAt: now });
    } else if (against.pressed && !slower && !isDeeper) this.raise(allowance);
  }

  private diagnose(reference: Cohort, measurement: Measurement, now: number): Diagnosis {
    const diagnosis = diagnose(reference, measurement, now);
    const { slower, queued } = diagnosis;
    if (slower) {
      this.step = FIRST_STEP;
      this.starting = false;
    }
    this.isFar = queued > 0.45 * measurement.cohort.level || this.step > 2 * FIRST_STEP;
    return diagnosis;
  }

  private startProbe(level: number, probe: Omit<Probe, 'level'>): void {
    this.starting = false;
    this.highestProbed = Math.max(this.highestProbed, probe.against.cohort.level);
    this.probe = { ...probe, level: Math.min(this.cap, Math.max(this.min, Math.ceil(level - 0.5))) };
  }

  private raise(allowance: number): void {
    const wanted = Math.ceil(this.cap * (1 + this.step));
    this.setCap(Math.min(wanted, allowance));
    if (this.cap === wanted) this.step = Math.min(1, 2 * this.step);
  }

  private setCap(cap: number): void {
    this.cap = Math.max(this.min, Math.min(this.max, cap));
  }
}

/** A probe idles part of the backend, so it goes only as far down as it takes to be well clear of the queue. */
function depthFor(level: number, { slower, queued }: Diagnosis): number {
  if (!slower) return level / 2;
  if (queued > 0.75 * level) return level / 4;
  return Math.max(level / 2, Math.min(0.75 * level, level - 2 * queued));
}
