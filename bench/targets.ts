import { formatMs, formatPercent } from '../dist/cli/output/table.js';
import { PLAN_WEIGHTS } from '../dist/sim/live/scenarios.js';
import type { Figures } from './figures.js';
import type { Verdict } from './verdicts.js';
import type { WorkloadName } from './workloads.js';

type Target = (run: Figures, baseline: Figures | undefined) => Omit<Verdict, 'scenario'>;

function atLeast(what: string, figure: 'served' | 'busy', least: number): Target {
  return (run) => ({
    target: `${what} at least ${least * 100}%`,
    measured: formatPercent(run[figure]),
    met: run[figure] >= least,
  });
}

const served = atLeast('victim served', 'served', 0.99);
const busy = (least: number): Target => atLeast('backend busy', 'busy', least);

function p99Within(most: number, baselineName: string): Target {
  return (run, baseline) => {
    const ratio = run.p99 && baseline?.p99 ? run.p99 / baseline.p99 : Infinity;
    const target = `victim p99 at most ${most}x ${baselineName}`;
    return { target, measured: `${ratio.toFixed(2)}x`, met: ratio <= most };
  };
}

function p99AtMost(ms: number): Target {
  return ({ p99 }) => ({
    target: `victim p99 at most ${formatMs(ms)}`,
    measured: formatMs(p99),
    met: p99 !== null && p99 <= ms,
  });
}

function evenWithin(percent: number): Target {
  return ({ backendShare }) => ({
    target: `split within ${percent}% of even`,
    measured: formatPercent(backendShare),
    met: Math.abs(backendShare / 0.5 - 1) <= percent / 100,
  });
}

function weightedWithin(percent: number): Target {
  const weights = Object.values(PLAN_WEIGHTS);
  const total = weights.reduce((sum, weight) => sum + weight);
  return ({ lots }) => {
    const shares = Object.keys(PLAN_WEIGHTS).map((plan) => lots[plan]?.backendShare ?? 0);
    return {
      target: `split within ${percent}% of ${weights.join(':')}`,
      measured: shares.map(formatPercent).join(', '),
      met: weights.every(
        (weight, plan) => Math.abs(((shares[plan] as number) * total) / weight - 1) <= percent / 100,
      ),
    };
  };
}

/** One slot of the four, kept full, is 25%. */
const noiseAnswered: Target = ({ lots }) => {
  const goodput = lots.noise?.goodput ?? 0;
  return { target: "noise's goodput at least 25%", measured: formatPercent(goodput), met: goodput >= 0.25 };
};

const prompt = p99Within(2, 'alone');

const TARGETS: Record<WorkloadName, Target[]> = {
  alone: [],
  flood: [served, busy(0.9), prompt],
  crowd: [served, busy(0.9), prompt],
  heavy: [served, busy(0.9)],
  slow: [served, busy(0.7), noiseAnswered],
  rotate: [served],
  greedy: [evenWithin(5)],
  weights: [weightedWithin(5), busy(0.9)],
  pool: [],
  'slow-crowd': [],
  reports: [],
  'small-site': [],
};

export function needsAlone(scenario: WorkloadName): boolean {
  return TARGETS[scenario].includes(prompt);
}

/** What fairlane must reach with a cap set by hand. */
export function targetsFor(scenario: WorkloadName, run: Figures, alone: Figures | undefined): Verdict[] {
  return TARGETS[scenario].map((target) => ({ scenario, ...target(run, alone) }));
}

const nearFixed = p99Within(1.5, 'the fixed cap');

const STARTER_TARGETS: Record<WorkloadName, Target[]> = {
  alone: [],
  flood: [served, busy(0.9), nearFixed],
  crowd: [served, busy(0.9), nearFixed],
  heavy: [served, busy(0.9), nearFixed],
  slow: [served, busy(0.65), p99AtMost(150), noiseAnswered],
  rotate: [served, busy(0.9), nearFixed],
  // The wait of a client that always wants more follows `maxWait`, in which the two policies differ.
  greedy: [evenWithin(10), busy(0.9)],
  weights: [],
  pool: [served, busy(0.9), p99AtMost(100)],
  'slow-crowd': [served, busy(0.6), p99AtMost(250)],
  reports: [served, busy(0.7), p99AtMost(250)],
  'small-site': [served, busy(0.9), p99AtMost(3000)],
};

/** And under the starter policy. It is compared with the fixed cap only if that ran the same scenario. */
export function autoTargetsFor(scenario: WorkloadName, run: Figures, fixed: Figures | undefined): Verdict[] {
  return STARTER_TARGETS[scenario]
    .filter((target) => target !== nearFixed || fixed !== undefined)
    .map((target) => ({ scenario: `${scenario}, auto`, ...target(run, fixed) }));
}
