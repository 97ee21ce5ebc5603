import { withProgress } from '../../dist/cli/output/progress.js';
import { type Cell, formatCount, formatTable } from '../../dist/cli/output/table.js';
import type { Part } from '../part.js';
import { missingNote } from '../programs.js';
import { type Verdict, verdictTable } from '../verdicts.js';
import { app, type Contestant, gateway, nginxProxy, queue, startSubject } from './contestants.js';
import { startTinyBackend } from './wire.js';

const WARM_UP_MS = 2000;
const ROUNDS = 25;
const SPELL_MS = 200;
const MOST_BYTES = 550;
/** How much the heap may grow over the second half of a million one-off groups. */
const MOST_GROWTH = 1.05;

interface Match {
  work: string;
  against: string;
  /** The ratio to reach, if there is one. */
  least?: number;
  start(upstream: string): Promise<Contestant>[];
}

interface Score extends Omit<Match, 'start'> {
  /** Medians: each side's operations a second, and the ratio within a round. */
  ours: number;
  theirs: number;
  ratio: number;
  /** The quartiles of that ratio. */
  spread: [number, number];
}

const MATCHES: Match[] = [
  {
    work: 'run, 1,000 clients',
    against: 'p-queue',
    least: 2,
    start: () => [queue('scheduler', 1000), queue('p-queue', 1000)],
  },
  {
    work: 'run, 100,000 clients',
    against: 'p-queue',
    least: 1.3,
    start: () => [queue('scheduler', 100_000), queue('p-queue', 100_000)],
  },
  {
    work: 'run, 1,000 clients in two levels of groups',
    against: 'p-queue',
    least: 1.3,
    start: () => [queue('scheduler, grouped', 1000), queue('p-queue', 1000)],
  },
  {
    work: 'gateway',
    against: '@fastify/http-proxy and rate-limit',
    least: 2,
    start: (upstream) => [gateway(upstream), app('rate-limit', 200, upstream)],
  },
  { work: 'gateway', against: 'nginx', start: (upstream) => [gateway(upstream), nginxProxy(upstream)] },
  {
    work: 'plugin, admitting',
    against: '@fastify/rate-limit',
    least: 0.95,
    start: () => [app('plugin', 200), app('rate-limit', 200)],
  },
  {
    work: 'plugin, refusing',
    against: '@fastify/rate-limit',
    least: 1.1,
    start: () => [app('plugin', 429), app('rate-limit', 429)],
  },
];

const quantile = (values: number[], part: number): number =>
  values.toSorted((a, b) => a - b)[Math.round((values.length - 1) * part)] as number;

/** The two take turns, and take turns to go first, so that whatever else the machine does falls on both. */
async function play({ start, ...match }: Match, upstream: string): Promise<Score> {
  const starting = start(upstream);
  try {
    const sides = await Promise.all(starting);
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (const side of sides) await side.rate(WARM_UP_MS);
    for (let round = 0; round < ROUNDS; round++) {
      for (const place of round % 2 === 0 ? [0, 1] : [1, 0])
        (place === 0 ? ours : theirs).push(await (sides[place] as Contestant).rate(SPELL_MS));
    }
    const ratios = ours.map((rate, round) => rate / (theirs[round] as number));
    return {
      ...match,
      ours: quantile(ours, 0.5),
      theirs: quantile(theirs, 0.5),
      ratio: quantile(ratios, 0.5),
      spread: [quantile(ratios, 0.25), quantile(ratios, 0.75)],
    };
  } finally {
    await Promise.allSettled(starting.map(async (side) => (await side).close()));
  }
}

async function idleClient(): Promise<Verdict> {
  const subject = await startSubject('idle clients', { clients: 100_000 });
  const bytes = await subject.ask<number>(0).finally(subject.close);
  const target = `with one limit, under ${MOST_BYTES} bytes`;
  return { scenario: 'an idle client', target, measured: bytes.toFixed(0), met: bytes < MOST_BYTES };
}

async function oneOffGroups(): Promise<Verdict> {
  const subject = await startSubject('one-off groups', { groups: 1_000_000 });
  const [half, all] = await subject.ask<[number, number]>(0).finally(subject.close);
  return {
    scenario: 'a million one-off groups',
    target: 'the heap is flat over the second half',
    measured: [half, all].map((bytes) => `${(bytes / 1e6).toFixed(0)} MB`).join(' to '),
    met: all <= MOST_GROWTH * half,
  };
}

const times = (ratio: number): string => `${ratio.toFixed(2)}x`;

/** What fairness costs, against the unfair stack. */
export const overhead: Part = async () => {
  const backend = await startTinyBackend();
  const scores: Score[] = [];
  const skipped = missingNote('nginx');
  const matches = MATCHES.filter(({ against }) => against !== 'nginx' || !skipped);
  const ms = 2 * (WARM_UP_MS + ROUNDS * SPELL_MS);
  try {
    for (const match of matches)
      scores.push(
        await withProgress(`${match.work} against ${match.against}`, ms, () => play(match, backend.url)),
      );
  } finally {
    backend.close();
  }
  const targets = scores.flatMap(({ work, against, least, ratio }): Verdict[] =>
    least
      ? [
          {
            scenario: work,
            target: `at least ${least}x ${against}`,
            measured: times(ratio),
            met: ratio >= least,
          },
        ]
      : [],
  );
  targets.push(await idleClient(), await oneOffGroups());

  const rows = scores.map(({ work, against, ours, theirs, ratio, spread }): Cell[] => [
    work,
    against,
    ...[ours, theirs].map((rate) => formatCount(Math.round(rate))),
    times(ratio),
    spread.map((one) => one.toFixed(2)).join(' to '),
  ]);
  const columns = [
    ...['work', 'against'].map((title) => ({ title, align: 'left' as const })),
    ...['fairlane', 'the other'].map((title) => ({ title, group: 'a second' })),
    ...['median', 'quartiles'].map((title) => ({ title, group: 'ratio' })),
  ];
  return {
    met: targets.every(({ met }) => met),
    json: { scores, targets, skipped },
    text: (paint) =>
      [formatTable(columns, rows, paint), skipped && `skipped: ${skipped}`, verdictTable(targets, paint)]
        .filter(Boolean)
        .join('\n\n'),
  };
};
