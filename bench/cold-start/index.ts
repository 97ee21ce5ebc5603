import { setTimeout as sleep } from 'node:timers/promises';
import type { Snapshot } from '../../dist/admin/snapshot.js';
import { withProgress } from '../../dist/cli/output/progress.js';
import { formatMs, formatPercent } from '../../dist/cli/output/table.js';
import { SECOND } from '../../dist/policy/units.js';
import { Connections } from '../../dist/sim/live/connections.js';
import { closing } from '../../dist/sim/live/trial.js';
import { exponential, seededRandom } from '../../dist/sim/random.js';
import { type Fate, type Row, servedShare, Tally } from '../../dist/sim/tally.js';
import type { Part } from '../part.js';
import { freePort, missingNote } from '../programs.js';
import { type Served, serveWith, starterFile } from '../serve.js';
import { type Check, type Verdict, verdictTable } from '../verdicts.js';
import { BACKENDS, type RealBackend } from './backends.js';

/** What each client sends, as a multiple of the capacity. */
const FLOOD = 5;
const LIGHT = 0.2;
const CAPACITY_MS = 4 * SECOND;
/** The run under the right fixed cap. */
const FIXED = { warmUp: 5 * SECOND, duration: 10 * SECOND };
/** How long the gateway is watched after the flood, and how often throughout. */
const AFTER_MS = 15 * SECOND;
const SAMPLE_MS = 100;

const MOST_INSIDE = 100;
const LEAST_SERVED = 0.99;
const MOST_MEDIAN_RATIO = 3;
const MOST_DRAIN_MS = 10 * SECOND;

/** One loopback address that asks for one page. It never gives up, so what the gateway has running is what is inside. */
class Caller {
  private readonly connections: Connections;
  private isSending = true;

  constructor(
    url: string,
    private readonly path: string,
    localAddress: string,
  ) {
    this.connections = new Connections(url, { localAddress });
  }

  ask(): Promise<Fate> {
    return new Promise((resolve) =>
      this.connections.send({ method: 'GET', path: this.path }, Infinity, resolve),
    );
  }

  /** Calls `act` after each gap, until `stop`. */
  async repeat(gapMs: () => number, act: () => void): Promise<void> {
    for (let next = performance.now(); this.isSending; next += gapMs()) {
      await sleep(Math.max(0, next - performance.now()));
      if (this.isSending) act();
    }
  }

  stop(): void {
    this.isSending = false;
  }

  close(): Promise<void> {
    this.stop();
    return this.connections.destroy();
  }
}

/** The requests a second that the program serves with `atOnce` open. */
async function capacityOf(direct: Caller, atOnce: number): Promise<number> {
  const ask = async (): Promise<void> => {
    if ((await direct.ask()) !== 'served') throw new Error('the program does not serve its page');
  };
  await ask();
  const from = performance.now();
  let served = 0;
  const work = async (): Promise<void> => {
    for (; performance.now() < from + CAPACITY_MS; served++) await ask();
  };
  await Promise.all(Array.from({ length: atOnce }, work));
  return (served * SECOND) / (performance.now() - from);
}

interface Plan {
  path: string;
  capacity: number;
  seed: number;
  warmUp: number;
  duration: number;
}

interface Run {
  light: Row;
  mostInside: number;
  /** From the flood's end to the last time that anyone was seen waiting. */
  drainMs: number;
}

/** Floods a gateway from the moment that it listens. */
async function flooded({ url, adminUrl }: Served, plan: Plan, afterMs: number): Promise<Run> {
  const { path, capacity, seed, warmUp, duration } = plan;
  const [light, flood] = [new Caller(url, path, '127.1.0.1'), new Caller(url, path, '127.2.0.1')];
  const random = seededRandom(`${seed}:flood`);
  const tally = new Tally();
  const counted: Promise<void>[] = [];
  let [isCounting, mostInside, waitedAt] = [false, 0, 0];

  const watch = async (ms: number): Promise<void> => {
    for (const until = performance.now() + ms; performance.now() < until; await sleep(SAMPLE_MS)) {
      const { running, queued } = (await (await fetch(`${adminUrl}/api/stats`)).json()) as Snapshot;
      mostInside = Math.max(mostInside, running);
      if (queued > 0) waitedAt = performance.now();
    }
  };
  const askLightly = (): void => {
    const sentAt = performance.now();
    const answer = light.ask();
    if (isCounting) counted.push(answer.then((fate) => tally.add(fate, performance.now() - sentAt)));
  };

  try {
    void flood.repeat(
      () => exponential(SECOND / (FLOOD * capacity), random),
      () => flood.ask(),
    );
    // Evenly, so that it never has to wait for itself.
    void light.repeat(() => SECOND / (LIGHT * capacity), askLightly);
    await watch(warmUp);
    isCounting = true;
    await watch(duration);
    isCounting = false;
    flood.stop();
    const endedAt = performance.now();
    await Promise.all([watch(afterMs), ...counted]);
    return { light: tally.row(), mostInside, drainMs: Math.max(0, waitedAt - endedAt) };
  } finally {
    await Promise.all([light.close(), flood.close()]);
  }
}

interface Comparison {
  capacity: number;
  fixed: Run;
  auto: Run;
}

async function compare(
  { start, rightCap }: RealBackend,
  times: Omit<Plan, 'path' | 'capacity'>,
): Promise<Comparison> {
  const port = await freePort();
  const upstream = `http://127.0.0.1:${port}`;
  return closing(await start(port), async ({ path }) => {
    const capacity = await closing(new Caller(upstream, path, '127.0.0.1'), (direct) =>
      capacityOf(direct, rightCap),
    );
    const plan = { ...times, path, capacity };
    const flags = ['--upstream', upstream, '--admin', '127.0.0.1:0'];
    const config = ['--config', starterFile({}, { capacity: { concurrency: rightCap } })];
    // The fixed cap goes first, since it leaves the program no backlog.
    const fixed = await closing(await serveWith([...flags, ...config]), (gateway) =>
      flooded(gateway, { ...plan, ...FIXED }, 0),
    );
    const auto = await closing(await serveWith(flags), (gateway) => flooded(gateway, plan, AFTER_MS));
    return { capacity, fixed, auto };
  });
}

function checksOf({ fixed, auto: { light, mostInside, drainMs } }: Comparison): Check[] {
  return [
    { target: `at most ${MOST_INSIDE} inside`, measured: `${mostInside}`, met: mostInside <= MOST_INSIDE },
    {
      target: `the light client is ${formatPercent(LEAST_SERVED)} served`,
      measured: `${light.served} of ${light.sent}`,
      met: servedShare(light) >= LEAST_SERVED,
    },
    {
      target: `its median is within ${MOST_MEDIAN_RATIO}x that under the right fixed cap`,
      measured: `${formatMs(light.p50)} against ${formatMs(fixed.light.p50)}`,
      met: (light.p50 ?? Infinity) <= MOST_MEDIAN_RATIO * (fixed.light.p50 ?? 0),
    },
    {
      target: `nobody waits ${formatMs(MOST_DRAIN_MS)} after the flood`,
      measured: formatMs(drainMs),
      met: drainMs <= MOST_DRAIN_MS,
    },
  ];
}

export const PROGRAMS = Object.keys(BACKENDS);

/** `serve --upstream` before real programs, started in the midst of a flood from one address. */
export const programs: Part = async ({ case: cases, warmUp = 60 * SECOND, duration = 60 * SECOND, seed }) => {
  const runs: Record<string, Comparison> = {};
  const targets: Verdict[] = [];
  const skipped: string[] = [];
  const ms = CAPACITY_MS + FIXED.warmUp + FIXED.duration + warmUp + duration + AFTER_MS;
  for (const [name, backend] of Object.entries(BACKENDS).filter(([name]) => cases.includes(name))) {
    const lack =
      process.platform === 'linux'
        ? missingNote(backend.program)
        : `${name} needs Linux, where all of 127.0.0.0/8 is loopback`;
    if (lack) {
      skipped.push(lack);
      continue;
    }
    const run = await withProgress(name, ms, () => compare(backend, { warmUp, duration, seed }));
    runs[name] = run;
    const scenario = `${name}, which serves ${run.capacity.toFixed(1)}/s`;
    targets.push(...checksOf(run).map((check) => ({ scenario, ...check })));
  }
  return {
    met: targets.every(({ met }) => met),
    json: { runs, targets, skipped },
    text: (paint) =>
      [verdictTable(targets, paint), ...skipped.map((note) => paint('yellow', `Skipped: ${note}`))].join(
        '\n',
      ),
  };
};
