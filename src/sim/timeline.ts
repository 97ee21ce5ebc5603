import type { Fate } from './tally.js';

/** A run of any length is kept in between half this many steps and this many. */
const MOST_STEPS = 240;
const FIRST_STEP_MS = 125;

/** What ended in one step of time, for one class. */
export interface Step extends Record<Fate, number> {
  /** The cost served, or under `fairness: time` the milliseconds. */
  service: number;
  /** Of the waits in fairlane's queues, of those served. */
  totalWaitMs: number;
  longestWaitMs: number;
}

/** Every class has a step for each `stepMs` from time 0 to the end. */
export interface Series {
  stepMs: number;
  endMs: number;
  classes: Record<string, Step[]>;
  /** For a replay: when the log starts, the time zone of its first line, and how many times faster than the log the run went. */
  origin?: { time: number; utcOffset: number; speed: number };
}

const emptyStep = (): Step => ({
  served: 0,
  refused: 0,
  failed: 0,
  gaveUp: 0,
  service: 0,
  totalWaitMs: 0,
  longestWaitMs: 0,
});

function merge(a: Step = emptyStep(), b: Step = emptyStep()): Step {
  return {
    served: a.served + b.served,
    refused: a.refused + b.refused,
    failed: a.failed + b.failed,
    gaveUp: a.gaveUp + b.gaveUp,
    service: a.service + b.service,
    totalWaitMs: a.totalWaitMs + b.totalWaitMs,
    longestWaitMs: Math.max(a.longestWaitMs, b.longestWaitMs),
  };
}

function mergePairs(steps: Step[]): Step[] {
  const pairs = { length: Math.ceil(steps.length / 2) };
  return Array.from(pairs, (_, index) => merge(steps[2 * index], steps[2 * index + 1]));
}

/** The same series, with its steps doubled until they are at least `stepMs` long. */
export function coarsened(series: Series, stepMs: number): Series {
  if (series.stepMs >= stepMs) return series;
  const classes = Object.entries(series.classes).map(([name, steps]) => [name, mergePairs(steps)]);
  return coarsened({ ...series, stepMs: series.stepMs * 2, classes: Object.fromEntries(classes) }, stepMs);
}

/** Results over time. How long a log is shows only at its end, so the steps are doubled as needed. */
export class Timeline {
  private stepMs = FIRST_STEP_MS;
  private readonly classes = new Map<string, Step[]>();

  constructor(names: Iterable<string>) {
    for (const name of names) this.classes.set(name, []);
  }

  add(name: string, time: number, fate: Fate, service: number, waitMs: number): void {
    this.reach(time);
    const steps = this.classes.get(name) as Step[];
    const index = Math.floor(time / this.stepMs);
    const step = steps[index] ?? emptyStep();
    steps[index] = step;
    step[fate]++;
    if (fate !== 'served') return;
    step.service += service;
    step.totalWaitMs += waitMs;
    step.longestWaitMs = Math.max(step.longestWaitMs, waitMs);
  }

  series(endMs: number): Series {
    this.reach(endMs);
    const length = Math.max(1, Math.ceil(endMs / this.stepMs));
    const rows = [...this.classes].map(([name, steps]) => [
      name,
      Array.from({ length }, (_, index) => merge(steps[index])),
    ]);
    return { stepMs: this.stepMs, endMs, classes: Object.fromEntries(rows) };
  }

  private reach(time: number): void {
    for (; time >= this.stepMs * MOST_STEPS; this.stepMs *= 2) {
      for (const [name, steps] of this.classes) this.classes.set(name, mergePairs(steps));
    }
  }
}
