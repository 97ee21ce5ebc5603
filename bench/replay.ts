import { execFile } from 'node:child_process';
import { createWriteStream, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { withProgress } from '../dist/cli/output/progress.js';
import { formatCount } from '../dist/cli/output/table.js';
import { HOUR, SECOND } from '../dist/policy/units.js';
import { type Random, seededRandom } from '../dist/sim/random.js';
import type { ReplayReport } from '../dist/sim/replay.js';
import type { Part } from './part.js';
import { resultOf, type Verdict } from './verdicts.js';

const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const [FEW, MANY] = [1_000_000, 5_000_000];
const LINES_A_SECOND = 1000;
const MOST_MEGABYTES = 300;
const MOST_GROWTH = 1.25;
const LEAST_SPEED = 200;
const AGENTS = [
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/132.0.0.0 Safari/537.36',
  'Mozilla/5.0 (X11; Linux x86_64; rv:134.0) Gecko/20100101 Firefox/134.0',
  'Mozilla/5.0 (compatible; GPTBot/1.2)',
];
const SCENARIO = `duration: 1h
backend: { slots: 32 }
clients: [{ name: visitors, count: 400, rate: 1/s, work: { mean: 80ms, distribution: exponential } }]`;
const REPORT_USAGE = `data:text/javascript,process.on('exit', () => console.error(JSON.stringify(process.resourceUsage())))`;

/** A third of the lines come from a few addresses, and the rest from a million. Some are up to a minute late. */
function* logOf(lines: number, random: Random): Generator<string> {
  const below = (n: number): number => Math.floor(random() * n);
  for (let second = 0; second < lines / LINES_A_SECOND; second++) {
    const batch = Array.from({ length: LINES_A_SECOND }, () => {
      const client = random() < 1 / 3 ? below(4) : below(1e6);
      const address = `10.${client >> 16}.${(client >> 8) & 255}.${client & 255}`;
      const clock = new Date((second + 60 - (random() < 0.05 ? below(60) : 0)) * SECOND)
        .toISOString()
        .slice(11, 19);
      const request = `"GET /items/${below(1e6)} HTTP/1.1" 200 ${below(50_000)}`;
      return `${address} - - [29/Jan/2025:${clock} +0000] ${request} "-" "${AGENTS[client % AGENTS.length]}" ${(below(70) / SECOND).toFixed(3)}\n`;
    });
    yield batch.join('');
  }
}

/** Runs the command under the starter policy. Processor time is what a busy machine disturbs least. */
async function run(
  ...args: string[]
): Promise<{ report: ReplayReport; cpuMs: number; wallMs: number; megabytes: number }> {
  const start = performance.now();
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [
    '--import',
    REPORT_USAGE,
    CLI,
    ...args,
    '--json',
  ]);
  const usage: NodeJS.ResourceUsage = JSON.parse(stderr.trimEnd().split('\n').at(-1) as string);
  return {
    report: JSON.parse(stdout),
    cpuMs: (usage.userCPUTime + usage.systemCPUTime) / 1000,
    wallMs: performance.now() - start,
    megabytes: (usage.maxRSS * 1024) / 1e6,
  };
}

async function measure(folder: string, seed: number): Promise<Verdict[]> {
  const file = join(folder, 'input');
  const replayOf = (lines: number) =>
    withProgress(`replaying ${formatCount(lines)} lines`, lines / 50, async () => {
      await pipeline(logOf(lines, seededRandom(`${seed}`)), createWriteStream(file));
      const result = await run('replay', file);
      const sent = Object.values(result.report.classes).reduce((sum, row) => sum + row.sent, 0);
      if (sent !== lines) throw new Error(`${sent} of ${lines} lines were replayed`);
      return { ...result, lineUs: (result.cpuMs * 1000) / lines };
    });
  const [few, many] = [await replayOf(FEW), await replayOf(MANY)];
  await pipeline([SCENARIO], createWriteStream(file));
  const { wallMs } = await withProgress('simulating an hour', HOUR / 1000, () => run('simulate', file));
  return [
    {
      scenario: 'replay',
      target: `${formatCount(MANY)} lines in under ${MOST_MEGABYTES} MB`,
      measured: `${Math.round(many.megabytes)} MB`,
      met: many.megabytes < MOST_MEGABYTES,
    },
    {
      scenario: 'replay',
      target: `time a line at most ${MOST_GROWTH} times that in ${formatCount(FEW)} lines`,
      measured: `${many.lineUs.toFixed(1)} µs, ${few.lineUs.toFixed(1)} µs`,
      met: many.lineUs <= few.lineUs * MOST_GROWTH,
    },
    {
      scenario: 'simulate',
      target: `an hour at 400/s, at least ${LEAST_SPEED} times faster than real time`,
      measured: `${Math.round(HOUR / wallMs)} times`,
      met: HOUR / wallMs >= LEAST_SPEED,
    },
  ];
}

/** The memory and the time of `replay` on long logs, and the speed of `simulate`. */
export const replay: Part = async ({ seed }) => {
  const folder = mkdtempSync(join(tmpdir(), 'fairlane-bench-'));
  try {
    return resultOf(await measure(folder, seed));
  } finally {
    rmSync(folder, { recursive: true });
  }
};
