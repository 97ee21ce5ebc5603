import { withProgress } from '../dist/cli/output/progress.js';
import { type Cell, formatMs, formatPercent, formatTable } from '../dist/cli/output/table.js';
import { MODEL_BACKEND } from '../dist/sim/live/scenarios.js';
import { type Play, type TrialReport, withRig } from '../dist/sim/live/trial.js';
import { type Row, servedShare } from '../dist/sim/tally.js';
import { sumOf } from '../dist/util/sum.js';
import { FRONTS } from './fronts.js';
import type { Options, Part } from './part.js';
import { missingNote } from './programs.js';
import { policyFile, serve } from './serve.js';
import { type Verdict, verdictTable } from './verdicts.js';
import { type WorkloadName, workloadOf } from './workloads.js';

const COMPARED: readonly WorkloadName[] = ['flood', 'crowd', 'rotate'];
const ROUNDS = 6;
const MOST_P99 = 1.1;
const LEAST_BUSY = 0.98;

/** One front's figures over all its rounds of a scenario. */
interface Pooled {
  victim: Row;
  busy: number;
  gapMs: number;
  keptUp: boolean;
}

interface Comparison {
  scenario: string;
  fairlane: Pooled;
  haproxy: Pooled;
}

/** The last report has the requests of all rounds, but each has only its own round of the backend. */
function pooled(reports: TrialReport[]): Pooled {
  const { groups, generator } = reports.at(-1) as TrialReport;
  return {
    victim: groups.victim as Row,
    busy: sumOf(reports, ({ backend }) => backend.busy) / reports.length,
    gapMs: sumOf(reports, ({ backend }) => backend.gapMs ?? 0) / reports.length,
    keptUp: generator.keptUp,
  };
}

/** The two get the same arrivals, and take turns to go first, so that whatever else the machine does falls on both. */
async function compare(scenario: WorkloadName, plays: Play[], options: Options): Promise<Comparison> {
  const workload = workloadOf(scenario, options);
  const reports: [TrialReport[], TrialReport[]] = [[], []];
  const ms = 2 * ROUNDS * (workload.warmUpMs + workload.measureMs);
  await withProgress(`${scenario}, fairlane and HAProxy by turns`, ms, async () => {
    for (let round = 0; round < ROUNDS; round++) {
      const turn = { ...workload, seed: options.seed + round, addsToLast: round > 0 };
      for (const side of round % 2 === 0 ? [0, 1] : [1, 0])
        reports[side]?.push(await (plays[side] as Play)(turn));
    }
  });
  return { scenario, fairlane: pooled(reports[0]), haproxy: pooled(reports[1]) };
}

function verdictsOf({ scenario, fairlane, haproxy }: Comparison): Verdict[] {
  const served = servedShare(fairlane.victim);
  const p99 = (fairlane.victim.p99 ?? Infinity) / (haproxy.victim.p99 ?? 0);
  const busy = fairlane.busy / haproxy.busy;
  return [
    { target: 'victim served at least 99%', measured: formatPercent(served), met: served >= 0.99 },
    {
      target: `victim p99 at most ${MOST_P99}x HAProxy's`,
      measured: `${p99.toFixed(2)}x`,
      met: p99 <= MOST_P99,
    },
    {
      target: `backend at least ${LEAST_BUSY}x as busy as behind HAProxy`,
      measured: `${busy.toFixed(3)}x`,
      met: busy >= LEAST_BUSY,
    },
  ].map((verdict) => ({ scenario, ...verdict }));
}

const COLUMNS = [
  ...['scenario', 'in front'].map((title) => ({ title, align: 'left' as const })),
  ...['served', 'p50', 'p99'].map((title) => ({ title, group: 'victim' })),
  ...['busy', 'gap'].map((title) => ({ title, group: 'backend' })),
  { title: 'load generator', align: 'left' as const },
];

function rowsOf({ scenario, ...fronts }: Comparison): Cell[][] {
  return Object.entries(fronts).map(([front, { victim, busy, gapMs, keptUp }]) => [
    scenario,
    front,
    formatPercent(servedShare(victim)),
    formatMs(victim.p50),
    formatMs(victim.p99),
    formatPercent(busy),
    `${gapMs.toFixed(2)} ms`,
    keptUp ? 'kept up' : { text: 'fell behind', style: 'yellow' },
  ]);
}

/** How quickly a freed slot is filled again, beside HAProxy, both with a cap equal to the backend's slots. */
export const handover: Part = async (options) => {
  const scenarios = COMPARED.filter((name) => options.scenario.includes(name));
  const skipped =
    scenarios.length === 0 ? `the handover part runs only ${COMPARED.join(', ')}` : missingNote('haproxy');
  if (skipped)
    return { met: true, json: { skipped }, text: (paint) => paint('yellow', `Skipped: ${skipped}`) };

  const rig = { backend: MODEL_BACKEND, primeMs: options.prime };
  const comparisons: Comparison[] = [];
  await withRig(
    rig,
    (upstream) => serve(policyFile('handover'), upstream),
    (ours) =>
      withRig(rig, FRONTS.haproxy.start, async (theirs) => {
        for (const scenario of scenarios) comparisons.push(await compare(scenario, [ours, theirs], options));
      }),
  );
  const targets = comparisons.flatMap(verdictsOf);
  return {
    met: targets.every(({ met }) => met),
    json: { comparisons, targets },
    text: (paint) =>
      `${formatTable(COLUMNS, comparisons.flatMap(rowsOf), paint)}\n\n${verdictTable(targets, paint)}`,
  };
};
