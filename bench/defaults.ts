import { fileURLToPath } from 'node:url';
import { withProgress } from '../dist/cli/output/progress.js';
import { formatPercent } from '../dist/cli/output/table.js';
import { loadDocument } from '../dist/config/document.js';
import { starterPolicy } from '../dist/config/starter.js';
import { parsePolicy } from '../dist/policy/parse.js';
import { SECOND } from '../dist/policy/units.js';
import { parseScenario, type Scenario } from '../dist/sim/scenario.js';
import { simulate } from '../dist/sim/simulate.js';
import { type Row, servedShare } from '../dist/sim/tally.js';
import type { Part } from './part.js';
import { resultOf, type Verdict } from './verdicts.js';

const SEEDS = 5;

export const seedsFrom = (first: number): number[] =>
  Array.from({ length: SEEDS }, (_, index) => first + index);

/** Beside 99% served: the victim's p99 in milliseconds, and how busy the backend is to be. */
export const WANTED = {
  slow: { p99: 150, busy: 0.65 },
  'slow-crowd': { p99: 250, busy: 0.6 },
  reports: { p99: 250, busy: 0.7 },
  pool: { p99: 100, busy: 0.9 },
  'small-site': { p99: 3000, busy: 0.9 },
};

export interface Variation {
  /** Every time is multiplied by this, and the slots and rates by `size`. */
  time?: number;
  size?: number;
  /** The cap is the backend's slots, and not `auto`. */
  isFixed?: boolean;
  /** `maxWait` follows `time` too, and the queues' bounds follow `size` upwards. */
  scalesPolicy?: boolean;
}

export function example(name: string): Scenario {
  const file = fileURLToPath(new URL(`../examples/scenarios/${name}.yaml`, import.meta.url));
  return loadDocument(file, (document) => parseScenario(document, 'file'));
}

function vary(given: Scenario, { time = 1, size = 1 }: Variation): Scenario {
  const scenario = structuredClone(given);
  const { backend, clients } = scenario;
  scenario.duration *= time;
  scenario.warmUp *= time;
  backend.delay *= time;
  backend.slots *= size;
  backend.backlog *= size;
  for (const client of clients) {
    if (client.rate)
      client.rate = { amount: client.rate.amount * size, windowMs: client.rate.windowMs * time };
    if (client.burst) client.burst = Math.round(client.burst * size);
    if (client.concurrency) client.concurrency = Math.round(client.concurrency * size);
    if (client.timeout) client.timeout *= time;
    client.start *= time;
    if (client.stop) client.stop *= time;
    for (const work of client.work) work.mean *= time;
  }
  return scenario;
}

export function runs(
  given: Scenario,
  variation: Variation,
  seeds: number[],
  policy = starterPolicy(),
): ReturnType<typeof simulate>[] {
  const scenario = vary(given, variation);
  if (variation.isFixed) policy.capacity.concurrency = scenario.backend.slots;
  if (variation.scalesPolicy) {
    const { time = 1, size = 1 } = variation;
    const { depth, total, maxWait } = policy.queue;
    const room = Math.max(1, size);
    policy.queue = { ...policy.queue, depth: depth * room, total: total * room, maxWait: maxWait * time };
  }
  return seeds.map((seed) => simulate({ ...scenario, seed }, policy));
}

/** The worst of each figure over the seeds, under the starter policy. The p99 is in the scenario's own times. */
export function protection(
  scenario: Scenario,
  wanted: { p99: number; busy: number },
  variation: Variation,
  seeds: number[],
): Omit<Verdict, 'scenario'> {
  const reports = runs(scenario, variation, seeds);
  const victims = reports.map(({ groups }) => groups.victim as Row);
  const served = Math.min(...victims.map(servedShare));
  const p99 = Math.max(...victims.map((victim) => victim.p99 ?? Infinity)) / (variation.time ?? 1);
  const busy = Math.min(...reports.map(({ backend }) => backend.busy ?? 0));
  return {
    target: `99% served, p99 ${wanted.p99} ms, ${formatPercent(wanted.busy)} busy`,
    measured: `${formatPercent(served)}, ${p99.toFixed(0)} ms, ${formatPercent(busy)}`,
    met: served >= 0.99 && p99 <= wanted.p99 && busy >= wanted.busy,
  };
}

/** For a backend that is never full. */
export function harmlessness(
  scenario: Scenario,
  variation: Variation,
  seeds: number[],
): Omit<Verdict, 'scenario'> {
  const bare = runs(scenario, { ...variation, isFixed: false }, seeds, parsePolicy({}));
  const rows = runs(scenario, variation, seeds).flatMap(({ groups }, run) =>
    Object.entries(groups).map(([name, { refused, p99 }]) => ({
      refused,
      ratio: (p99 ?? Infinity) / (bare[run]?.groups[name]?.p99 ?? 0),
    })),
  );
  const refused = rows.reduce((sum, row) => sum + row.refused, 0);
  const ratio = Math.max(...rows.map((row) => row.ratio));
  return {
    target: 'none refused, each p99 1.1x that with nothing in front',
    measured: `${refused}, ${ratio.toFixed(2)}x`,
    met: refused === 0 && ratio <= 1.1,
  };
}

const VARIATIONS: Record<string, Variation> = {
  'as it is': {},
  'with the right fixed cap': { isFixed: true },
  'ten times longer': { time: 10 },
  'ten times shorter': { time: 0.1 },
};

/** The starter policy in the simulator, on the example scenarios in which a gateway can easily do harm. */
export const defaults: Part = async ({ seed }) => {
  const seeds = seedsFrom(seed);
  const verdicts: Verdict[] = [];
  for (const [name, wanted] of [...Object.entries(WANTED), ['roomy', undefined] as const]) {
    for (const [how, variation] of Object.entries(VARIATIONS)) {
      const scenario = `${name}, ${how}`;
      const verdict = await withProgress(scenario, 5 * SECOND, async () =>
        wanted
          ? protection(example(name), wanted, variation, seeds)
          : harmlessness(example(name), variation, seeds),
      );
      verdicts.push({ scenario, ...verdict });
    }
  }
  return resultOf(verdicts);
};
