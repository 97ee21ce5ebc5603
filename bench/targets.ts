import { formatPercent } from '../dist/cli/output/table.js';
import { PLAN_WEIGHTS, type ScenarioName } from '../dist/sim/live/scenarios.js';
import type { Figures } from './figures.js';
import type { Verdict } from './verdicts.js';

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

const prompt = p99Within(2, 'alone');

const TARGETS: Record<ScenarioName, Target[]> = {
  alone: [],
  flood: [served, busy(0.9), prompt],
  crowd: [served, busy(0.9), prompt],
  heavy: [served, busy(0.9)],
  slow: [served, busy(0.7)],
  rotate: [served],
  greedy: [evenWithin(5)],
  weights: [weightedWithin(5), busy(0.9)],
  pool: [],
};

export function needsAlone(scenario: ScenarioName): boolean {
  return TARGETS[scenario].includes(prompt);
}

/** What fairlane must reach with a cap set by hand. */
export function targetsFor(scenario: ScenarioName, run: Figures, alone: Figures | undefined): Verdict[] {
  return TARGETS[scenario].map((target) => ({ scenario, ...target(run, alone) }));
}

/** And with an automatic one. Its p99 is judged only if the same scenario was also run with the fixed cap. */
export function autoTargetsFor(scenario: ScenarioName, run: Figures, fixed: Figures | undefined): Verdict[] {
  if (TARGETS[scenario].length === 0 || scenario === 'slow') return [];
  const splits: Partial<Record<ScenarioName, Target>> = {
    greedy: evenWithin(10),
    weights: weightedWithin(10),
  };
  const targets = [splits[scenario] ?? served, busy(0.9)];
  if (fixed !== undefined) targets.push(p99Within(1.5, 'the fixed cap'));
  return targets.map((target) => ({ scenario: `${scenario}, auto`, ...target(run, fixed) }));
}
