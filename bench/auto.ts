import { withProgress } from '../dist/cli/output/progress.js';
import { formatPercent } from '../dist/cli/output/table.js';
import { parsePolicy } from '../dist/policy/parse.js';
import { DAY, SECOND } from '../dist/policy/units.js';
import type { Report } from '../dist/sim/results.js';
import { parseScenario } from '../dist/sim/scenario.js';
import { simulate } from '../dist/sim/simulate.js';
import { type Row, servedShare } from '../dist/sim/tally.js';
import type { Part } from './part.js';
import { resultOf, type Verdict } from './verdicts.js';

const WORKS = {
  constant: { meanMs: 10, work: 10 },
  'log-normal': { meanMs: 10, work: { mean: 10, distribution: 'log-normal', sigma: 1 } },
  mixed: {
    meanMs: 56.3,
    work: [
      { mean: 1, weight: 3 },
      { mean: 10, weight: 6 },
      { mean: 500, weight: 1 },
    ],
  },
};

interface Case {
  name: string;
  slots: number;
  work: unknown;
  /** What the backend serves in a second. */
  rate: number;
  seed: number;
}

type Trial = (one: Case) => Omit<Verdict, 'scenario'>[];

/** A run, and the cap at 200 even steps of it. */
function run(scenario: object, concurrency: number | 'auto' | 'unlimited'): Report & { caps: number[] } {
  const caps: number[] = [];
  const report = simulate(
    parseScenario(scenario, 'code'),
    parsePolicy({ capacity: { concurrency }, fairness: 'time' }),
    {
      onProgress: (_, { engine }) => caps.push(engine.capacity.cap),
    },
  );
  return { ...report, caps };
}

/** The time that so many completions take, or `leastMs`. */
const timeFor = (completions: number, rate: number, leastMs: number): number =>
  Math.max(leastMs, (completions * SECOND) / rate);

const flood: Trial = ({ slots, work, rate, seed }) =>
  [Infinity, 4 * slots].map((backlog) => {
    const warmUp = timeFor(500, rate, 10 * SECOND);
    const duration = warmUp + timeFor(5000, rate, 15 * SECOND);
    const clients = [
      { name: 'light', rate: Math.min(50, rate / 20), work: 10, stop: duration },
      { name: 'flood', rate: 3 * rate, work, stop: duration + SECOND },
    ];
    const scenario = { duration, warmUp, seed, backend: { slots, backlog }, clients };
    const { groups, backend } = run(scenario, 'auto');
    const [light, busy] = [groups.light as Row, backend.busy ?? 0];
    const ratio = (light.p99 ?? Infinity) / (run(scenario, slots).groups.light?.p99 ?? 0);
    return {
      target: `flood, ${backlog === Infinity ? 'endless' : 'bounded'} backlog: 90% busy, 99% served, p99 3x`,
      measured: `${formatPercent(busy)}, ${formatPercent(servedShare(light))}, ${ratio.toFixed(2)}x`,
      met: busy >= 0.9 && servedShare(light) >= 0.99 && ratio <= 3,
    };
  });

function between(caps: number[], slots: number, target: string): Omit<Verdict, 'scenario'> {
  const [least, most] = [Math.min(...caps), Math.max(...caps)];
  return { target, measured: `${least} to ${most}`, met: least >= 0.9 * slots && most <= 2 * slots };
}

const change: Trial = ({ slots, work, rate, seed }) =>
  (slots < 16 ? [] : [1 / 4, 4]).map((factor) => {
    const at = timeFor(1000, rate, 3 * SECOND);
    const due = at + timeFor(500, rate * factor, 10 * SECOND);
    const duration = due + 2 * SECOND;
    const clients = [
      { name: 'flood', count: 10, rate: 0.15 * rate * Math.max(1, factor), work, stop: duration },
    ];
    const backend = { slots, changes: [{ at, slots: slots * factor }] };
    const { caps } = run({ duration, seed, backend, clients }, 'auto');
    const late = caps.slice(Math.ceil((caps.length * due) / duration));
    return between(late, slots * factor, `slots become ${slots * factor}: cap 0.9 to 2 times that`);
  });

const healthy: Trial = ({ slots, work, rate, seed }) => {
  const duration = timeFor(6000, rate, 10 * SECOND);
  const burst = Math.min(30, 3 * slots);
  const clients = [{ name: 'pages', count: 200, rate: rate / 2 / 200, burst, work, stop: duration }];
  const pages = (warmUp: number, cap: 'auto' | 'unlimited'): Row =>
    run({ duration, warmUp, seed, backend: { slots }, clients }, cap).groups.pages as Row;
  const { refused } = pages(0, 'auto');
  const [ours, bare] = [pages(3 * SECOND, 'auto'), pages(3 * SECOND, 'unlimited')];
  const ratios = (['p50', 'p99'] as const).map((key) => (ours[key] ?? Infinity) / (bare[key] ?? 0));
  return [
    {
      target: 'half load in bursts: none refused, p50 and p99 1.05x',
      measured: [refused, ...ratios.map((ratio) => `${ratio.toFixed(2)}x`)].join(', '),
      met: refused === 0 && ratios.every((ratio) => ratio <= 1.05),
    },
  ];
};

/** Requests take a second, which keeps a day of them to a few million. */
function day(seed: number): Verdict[] {
  const clients = [{ name: 'flood', count: 4, rate: 6, work: { mean: SECOND, distribution: 'log-normal' } }];
  const { caps } = run({ duration: DAY, seed, backend: { slots: 16 }, clients }, 'auto');
  const [first, last] = [caps.slice(0, 50), caps.slice(-50)].map(
    (some) => some.reduce((sum, cap) => sum + cap) / some.length,
  ) as [number, number];
  return [
    {
      scenario: '16 slots, a day',
      target: 'mean cap of the first and last 6 hours within 10%',
      measured: `${first.toFixed(1)}, ${last.toFixed(1)}`,
      met: Math.abs(last / first - 1) <= 0.1,
    },
  ];
}

/** `concurrency: auto` in the simulator, before backends of each size and kind of work. */
export const auto: Part = async ({ seed }) => {
  const verdicts: Verdict[] = [];
  for (const slots of [2, 16, 200]) {
    for (const [kind, { meanMs, work }] of Object.entries(WORKS)) {
      const one = { name: `${slots} slots, ${kind}`, slots, work, rate: (slots * SECOND) / meanMs, seed };
      const found = await withProgress(one.name, SECOND, async () =>
        [flood, change, healthy].flatMap((trial) => trial(one)),
      );
      verdicts.push(...found.map((verdict) => ({ scenario: one.name, ...verdict })));
    }
  }
  return resultOf([...verdicts, ...day(seed)]);
};
