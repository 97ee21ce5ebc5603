import { withProgress } from '../dist/cli/output/progress.js';
import {
  type Column,
  formatCount,
  formatMs,
  formatPercent,
  formatTable,
  type Paint,
} from '../dist/cli/output/table.js';
import { MINUTE, SECOND } from '../dist/policy/units.js';
import type { Batch, Group } from '../dist/sim/live/arrivals.js';
import { type Rig, type Round, runTrial } from '../dist/sim/live/trial.js';
import type { Row } from '../dist/sim/tally.js';
import { type Contender, FRONTS, haproxy, nginx } from './fronts.js';
import type { Options, Part } from './part.js';
import { missingNote } from './programs.js';
import { type Verdict, verdictTable } from './verdicts.js';

/** It serves 80 a second, and lets any number wait. Only a front or a caller ends a wait. */
const RIG: Rig = { backend: { slots: 8, backlog: Infinity }, timeoutMs: MINUTE };
const CALLERS = { name: 'callers', workMs: 100 };

const CONTENDERS = {
  nothing: FRONTS.nothing,
  nginx: nginx('nginx', 'nginx-queue.conf'),
  haproxy: haproxy('HAProxy', 'haproxy-queue.cfg'),
  fairlane: { ...FRONTS.auto, title: 'fairlane' },
} satisfies Record<string, Contender>;
type FrontName = keyof typeof CONTENDERS;

/** Queues that will never drain: 1.5 times what the backend can do, from callers who give up. */
const OVERLOADS: Record<string, Group> = {
  pair: { ...CALLERS, count: 2, rate: 60, timeoutMs: 5 * SECOND },
  crowd: { ...CALLERS, count: 2000, rate: 0.06, timeoutMs: 5 * SECOND },
};

/** Queues that will. They start after the count has, so that their first requests are in it. */
const BACKLOGS: Record<string, Batch> = {
  batch: { ...CALLERS, concurrency: 300, startMs: 500 },
  // It stops before any of its requests could be followed by another.
  burst: { ...CALLERS, concurrency: 900, startMs: 500, stopMs: 501 },
};

interface Run extends Row {
  scenario: string;
  front: FrontName;
  goodput: number;
  keptUp: boolean;
}

const lostIn = ({ sent, served }: Run): number => sent - served;

function roundsOf({ warmUp = 20 * SECOND, duration = 30 * SECOND }: Options): [string, Round][] {
  const rounds = (loads: Record<string, Group | Batch>, warmUpMs: number): [string, Round][] =>
    Object.entries(loads).map(([name, load]) => [
      name,
      { groups: [load], warmUpMs, measureMs: load.stopMs === undefined ? duration : SECOND },
    ]);
  return [...rounds(OVERLOADS, warmUp), ...rounds(BACKLOGS, 0)];
}

/** Each front starts cold, before a backend of its own. That backend only waits, so they can all run at once. */
function sideBySide(scenario: string, round: Round, fronts: FrontName[], seed: number): Promise<Run[]> {
  return Promise.all(
    fronts.map(async (front) => {
      const { groups, backend, generator } = await runTrial(
        { ...RIG, ...round, seed },
        CONTENDERS[front].start,
      );
      return {
        scenario,
        front,
        ...(groups[CALLERS.name] as Row),
        goodput: backend.useful,
        keptUp: generator.keptUp,
      };
    }),
  );
}

function verdictsOf(ours: Run, runs: Run[]): Verdict[] {
  const { scenario } = ours;
  if (scenario in BACKLOGS) {
    const measured = `${formatCount(lostIn(ours))} of ${formatCount(ours.sent)}`;
    return [{ scenario, target: 'none lost', measured, met: ours.sent > 0 && lostIn(ours) === 0 }];
  }
  const peer = runs.find((run) => run.scenario === scenario && run.front === 'haproxy');
  if (peer === undefined) return [];
  const goodput = ours.goodput / peer.goodput;
  const median = (ours.p50 ?? Infinity) / (peer.p50 ?? 0);
  return [
    {
      scenario,
      target: "goodput at least 0.97 of HAProxy's",
      measured: goodput.toFixed(2),
      met: goodput >= 0.97,
    },
    { scenario, target: "median at most 0.4 of HAProxy's", measured: median.toFixed(2), met: median <= 0.4 },
  ];
}

/** A row for each front, and a group of columns for each scenario. */
function runTable(runs: Run[], fronts: FrontName[], paint: Paint): string {
  const columns: Column[] = [
    { title: 'in front', align: 'left' },
    ...Object.keys(OVERLOADS).flatMap((group) =>
      ['goodput', 'p50', 'p99'].map((title) => ({ title, group })),
    ),
    ...Object.keys(BACKLOGS).map((group) => ({ title: 'lost', group })),
  ];
  const cellsOf = (run: Run): string[] =>
    run.scenario in BACKLOGS
      ? [`${formatCount(lostIn(run))} of ${formatCount(run.sent)}`]
      : [formatPercent(run.goodput), formatMs(run.p50), formatMs(run.p99)];
  const rows = fronts.map((name) => [
    CONTENDERS[name].title,
    ...runs.filter(({ front }) => front === name).flatMap(cellsOf),
  ]);
  return formatTable(columns, rows, paint);
}

/** How much of an overloaded backend's work reaches a caller, and how soon; and what that costs a queue that would drain. */
export const goodput: Part = async (options) => {
  const noteOn = (name: FrontName): string | undefined => {
    const { program }: Contender = CONTENDERS[name];
    return program && missingNote(program);
  };
  const all = Object.keys(CONTENDERS) as FrontName[];
  const fronts = all.filter((name) => noteOn(name) === undefined);
  const skipped = all.flatMap((name) => noteOn(name) ?? []);

  const runs: Run[] = [];
  for (const [scenario, round] of roundsOf(options)) {
    const play = (): Promise<Run[]> => sideBySide(scenario, round, fronts, options.seed);
    runs.push(
      ...(await withProgress(`${scenario}, behind each front`, round.warmUpMs + round.measureMs, play)),
    );
  }

  const targets = runs.filter(({ front }) => front === 'fairlane').flatMap((ours) => verdictsOf(ours, runs));
  // Hundreds of requests cannot leave in one instant, and only their fate is reported.
  const late = new Set(
    runs.filter((run) => run.scenario in OVERLOADS && !run.keptUp).map((run) => run.scenario),
  );
  return {
    met: targets.every(({ met }) => met),
    json: { runs, skipped, targets },
    text: (paint) =>
      [
        runTable(runs, fronts, paint),
        ...[...late].map((scenario) => paint('yellow', `The load generator fell behind in ${scenario}.`)),
        ...skipped.map((note) => paint('yellow', `Skipped: ${note}`)),
        verdictTable(targets, paint),
      ].join('\n\n'),
  };
};
