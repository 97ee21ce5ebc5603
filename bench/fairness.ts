import { writeFileSync } from 'node:fs';
import { withProgress } from '../dist/cli/output/progress.js';
import {
  type Cell,
  type Column,
  formatMs,
  formatPercent,
  formatTable,
  type Paint,
} from '../dist/cli/output/table.js';
import { SCENARIOS, type ScenarioName } from '../dist/sim/live/scenarios.js';
import { type Rig, type TrialReport, withRig } from '../dist/sim/live/trial.js';
import { type Figures, figuresOf, formatJain } from './figures.js';
import type { FrontName } from './fronts.js';
import type { Part } from './part.js';
import { type Plan, planOf } from './plan.js';
import { plotOf } from './plot.js';
import { missingNote } from './programs.js';
import { autoTargetsFor, targetsFor } from './targets.js';
import { type Verdict, verdictTable } from './verdicts.js';

export interface Run extends Omit<TrialReport, 'clients'> {
  scenario: string;
  front: FrontName;
  warmUpMs: number;
  measureMs: number;
  figures: Figures;
}

/** Starts and primes a front once for all its scenarios, unless it would carry what it learnt from one to the next. */
async function runsOf(front: Plan['fronts'][number], rig: Rig, count: () => string): Promise<Run[]> {
  const runs: Run[] = [];
  for (const workloads of front.learnsForMs ? front.workloads.map((one) => [one]) : [front.workloads]) {
    await withRig(rig, front.start, async (play) => {
      for (const workload of workloads) {
        const { name: scenario, warmUpMs, measureMs } = workload;
        const label = `${count()} ${scenario}, with ${front.name} in front`;
        const report = await withProgress(label, warmUpMs + measureMs, () => play(workload));
        const { groups, backend, generator } = report;
        const figures = figuresOf(workload, report, rig.backend.slots);
        runs.push({ scenario, front: front.name, warmUpMs, measureMs, figures, groups, backend, generator });
      }
    });
  }
  return runs;
}

function verdictsOf(runs: Run[]): Verdict[] {
  const fixedIn = (scenario: string): Figures | undefined =>
    runs.find((run) => run.front === 'fairlane' && run.scenario === scenario)?.figures;
  return runs.flatMap(({ scenario, front, figures }) => {
    if (front === 'fairlane') return targetsFor(scenario as ScenarioName, figures, fixedIn('alone'));
    return front === 'auto' ? autoTargetsFor(scenario as ScenarioName, figures, fixedIn(scenario)) : [];
  });
}

/** A victim beside each kind of noisy tenant, over real HTTP, behind fairlane and behind its peers. */
export const fairness: Part = async (options) => {
  const { rig, fronts } = planOf(options);
  const missing = fronts.map(({ program }) => program && missingNote(program));
  const skipped = missing.filter((note) => note !== undefined);
  const present = fronts.filter((_, index) => missing[index] === undefined);
  const total = present.flatMap(({ workloads }) => workloads).length;
  const runs: Run[] = [];
  let started = 0;
  for (const front of present) runs.push(...(await runsOf(front, rig, () => `${++started}/${total}`)));

  const order = Object.keys(SCENARIOS);
  runs.sort((a, b) => order.indexOf(a.scenario) - order.indexOf(b.scenario));
  if (options.plot !== undefined) writeFileSync(options.plot, plotOf(runs));
  const isOwnScenario = options.scenarioFile !== undefined;
  // The targets are for our policy in our scenarios.
  const targets = isOwnScenario || options.policy !== undefined ? [] : verdictsOf(runs);
  return {
    met: targets.every(({ met }) => met),
    json: { runs, skipped, targets },
    text: (paint) =>
      [
        ...(runs.length > 0 ? [runTable(runs, isOwnScenario, paint)] : []),
        ...skipped.map((note) => paint('yellow', `Skipped: ${note}`)),
        ...(targets.length > 0 ? [verdictTable(targets, paint)] : []),
      ].join('\n\n'),
  };
};

const left = (title: string): Column => ({ title, align: 'left' });

/** A row for each run's victim, or for each of its groups. */
function runTable(runs: Run[], everyGroup: boolean, paint: Paint): string {
  const columns: Column[] = [
    left(everyGroup ? 'group' : 'scenario'),
    left('in front'),
    ...['served', 'p99', 'of backend', 'of its due'].map((title) => ({
      title,
      group: everyGroup ? 'group' : 'victim',
    })),
    { title: 'Jain', group: 'all' },
    { title: 'busy', group: 'backend' },
    { ...left('lag p99'), group: 'load generator' },
  ];
  const rows = runs.flatMap(({ scenario, front, figures, generator }) => {
    const lag = formatMs(generator.lagMs);
    const ofRun: Cell[] = [
      formatJain(figures.jain),
      formatPercent(figures.busy),
      generator.keptUp ? lag : { text: `${lag}: fell behind`, style: 'yellow' },
    ];
    return Object.entries(everyGroup ? figures.lots : { [scenario]: figures }).map(
      ([name, lot], index): Cell[] => [
        name,
        front,
        formatPercent(lot.served),
        formatMs(lot.p99),
        formatPercent(lot.backendShare),
        `${Math.round(lot.ofDue * 100)}%`,
        ...(index === 0 ? ofRun : []),
      ],
    );
  });
  return formatTable(columns, rows, paint);
}
