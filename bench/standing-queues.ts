import { withProgress } from '../dist/cli/output/progress.js';
import { formatPercent } from '../dist/cli/output/table.js';
import { SECOND } from '../dist/policy/units.js';
import type { Report } from '../dist/sim/results.js';
import { example, runs, seedsFrom, type Variation } from './defaults.js';
import type { Part } from './part.js';
import { allOf, type Check, resultOf, type Verdict } from './verdicts.js';

interface Wanted {
  /** The least goodput, and the longest median latency of those served and of those refused, in milliseconds. */
  goodput?: number;
  p50?: number;
  refusedP50?: number;
  /** The entries of the scenario that are to lose no request. */
  whole?: string[];
}

const QUICK = { goodput: 0.95, p50: 250, refusedP50: SECOND };

export const STANDING_QUEUES: Record<string, Wanted> = {
  pair: QUICK,
  'impatient-crowd': QUICK,
  'patient-crowd': QUICK,
  hasty: { ...QUICK, goodput: 0.9 },
  'slightly-over': { ...QUICK, p50: 500 },
  batch: { goodput: 0.95, whole: ['batch', 'light'] },
  bursts: { whole: ['bursts', 'light'] },
  spell: { whole: ['steady', 'spell'] },
};

/** The worst of each figure over the seeds, under the starter policy. Latencies are in the scenario's own times. */
export function standingQueue(name: string, variation: Variation, seeds: number[]): Check {
  const { goodput, whole, ...medians } = STANDING_QUEUES[name] as Wanted;
  const reports = runs(example(name), { ...variation, scalesPolicy: true }, seeds);
  const worst = (read: (report: Report) => number): number => Math.max(...reports.map(read));
  const checks: Check[] = [];
  if (goodput !== undefined) {
    const least = -worst(({ backend }) => -(backend.useful ?? 0));
    checks.push({
      target: `goodput ${formatPercent(goodput)}`,
      measured: formatPercent(least),
      met: least >= goodput,
    });
  }
  for (const [figure, most] of Object.entries(medians) as ['p50' | 'refusedP50', number][]) {
    const ms = worst(({ groups }) => groups.callers?.[figure] ?? Infinity) / (variation.time ?? 1);
    checks.push({ target: `${figure} ${most} ms`, measured: `${ms.toFixed(0)} ms`, met: ms <= most });
  }
  for (const entry of whole ?? []) {
    const lost = worst(({ groups }) => (groups[entry]?.sent ?? Infinity) - (groups[entry]?.served ?? 0));
    checks.push({ target: `${entry} loses none`, measured: `${lost}`, met: lost === 0 });
  }
  return allOf(checks);
}

const VARIATIONS: Record<string, Variation> = {
  'as it is': {},
  'with the right fixed cap': { isFixed: true },
  'ten times longer': { time: 10 },
  'ten times shorter': { time: 0.1 },
  'on 2 slots': { size: 1 / 4 },
  'on 200 slots': { size: 25 },
};

/** Lasting overloads, and queues that only look like one, in the simulator. */
export const standingQueues: Part = async ({ seed }) => {
  const verdicts: Verdict[] = [];
  for (const name of Object.keys(STANDING_QUEUES)) {
    for (const [how, variation] of Object.entries(VARIATIONS)) {
      const scenario = `${name}, ${how}`;
      const verdict = await withProgress(scenario, 5 * SECOND, async () =>
        standingQueue(name, variation, seedsFrom(seed)),
      );
      verdicts.push({ scenario, ...verdict });
    }
  }
  return resultOf(verdicts);
};
