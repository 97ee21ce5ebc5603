import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ownPolicy, ownScenario } from '../../bench/own/files.js';
import { LONG_WORKLOADS, NOISY } from '../../bench/workloads.js';
import { fileWith, ROOT, scratch } from '../support/cli.js';

const POLICY = `
capacity: { concurrency: 8 }
client: { key: [header:authorization] }
classes: { paid: { weight: 4, weightPer: client }, bots: { weight: 0.5, limits: [0/s] } }
rules:
  - { match: { userAgent: bot }, class: bots }
  - { match: { path: /once, method: POST }, key: [ip], limits: [1/24h] }
  - { match: { path: /dear }, limits: [1000/s] }
`;

const scenarioWith = (groups, backend = 'slots: 8', name = 'mine.yaml') =>
  fileWith(
    `duration: 400ms\nbackend: { ${backend} }\nclients:\n${groups.map((one) => `  - { ${one} }\n`).join('')}`,
    name,
  );
const load = (file) => ownScenario(file, ownPolicy(fileWith(POLICY)));

function bench(...args) {
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      ['--import', 'tsx', 'bench/main.ts', ...args],
      { cwd: ROOT },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

test("a group's timeout reaches the load", () => {
  const { workload } = load(scenarioWith(['name: a, rate: 1/s, timeout: 2s']));
  expect(workload.groups).toMatchObject([{ timeoutMs: 2000 }]);
});

describe('what cannot be done live is refused, with its line', () => {
  test.each([
    ['concurrency: 2', 'concurrency'],
    ['rate: 1/s, arrivals: even', 'arrivals'],
    ['rate: 1/s, burst: 2', 'burst'],
    ['rate: 1/s, group: acme', 'group'],
    ['rate: 1/s, retry: at-once', 'retry'],
    ['rate: 1/s, work: 5min', 'work'],
    ['rate: 1/s, request: { ip: 192.0.2.1 }', 'request.ip'],
    ['rate: 1/s, request: { method: FETCH }', 'request.method'],
    ['rate: 1/s, request: { method: connect }', 'request.method'],
    ['rate: 1/s, request: { path: /a b }', 'request.path'],
    ['rate: 1/s, request: { headers: { X-Key: a } }', 'request.headers.X-Key'],
    ['rate: 1/s, request: { headers: { a: "b\\nc" } }', 'request.headers.a'],
    ['rate: 1/s, class: gold', 'class'],
  ])('%s', (group, key) => {
    expect(() => load(scenarioWith([`name: a, ${group}`]))).toThrow(`mine.yaml:4: clients[0].${key}: `);
  });

  test('a backend without a fixed size, and too much load, all at once', () => {
    const file = scenarioWith(['name: a, count: 30, rate: 1000/s'], 'changes: [{ at: 1ms, slots: 2 }]');
    expect(() => load(file)).toThrow(
      /:2: backend.slots: .*\n.*:2: backend.changes: .*\n.*clients: .*at most 20000/,
    );
  });

  test('a store', () => {
    expect(() => ownPolicy(fileWith('store: { redis: "redis://127.0.0.1:1" }'))).toThrow(
      /store: .*your Redis/,
    );
  });
});

test.each([...NOISY, ...LONG_WORKLOADS])('the example %s can be run', (name) => {
  const { workload } = load(join(ROOT, `examples/scenarios/${name}.yaml`));
  expect(workload.groups).toMatchObject([{ name: 'victim' }, { name: 'noise' }]);
});

test("a group is owed its class's weight, whether it names the class or a rule does", () => {
  const bot = 'request: { headers: { User-Agent: bot } }';
  const groups = [
    `name: a, rate: 60/min, class: paid, ${bot}`,
    `name: b, rate: 5/s, ${bot}`,
    'name: c, rate: 5/s',
  ];
  expect(load(scenarioWith(groups)).workload.groups).toMatchObject([
    { rate: 1, weight: 4, sharesWeightOf: undefined },
    { rate: 5, weight: 0.5, sharesWeightOf: 'bots' },
    { rate: 5, weight: 1, sharesWeightOf: 'default' },
  ]);
});

test('clients that the policy sets apart by priority or group are refused, as the ideal would be wrong', () => {
  const scenario = scenarioWith([
    'name: a, rate: 5/s',
    'name: b, rate: 5/s, class: b, request: { path: /?org=b }',
  ]);
  for (const policy of [
    'classes: { b: { priority: 1 } }',
    'classes: { b: {} }\nclient: { group: query:org }',
  ]) {
    expect(() => ownScenario(scenario, ownPolicy(fileWith(policy)))).toThrow(/go by weight alone/);
  }
});

describe('the command', () => {
  test("runs a user's keys, classes, costs and requests through the user's policy", async () => {
    const scenario = scenarioWith(
      [
        'name: plain, rate: 100/s, work: 1ms',
        'name: classed, rate: 100/s, work: 1ms, class: bots',
        'name: dear, rate: 100/s, work: 1ms, cost: 2000, request: { path: /dear }',
        'name: pool, rate: 200/s, work: 1ms, rotate: 3, request: { method: post, path: /once }',
      ],
      'slots: 8, delay: 20ms',
      'a<b.yaml',
    );
    const plot = join(scratch(), 'plot.svg');
    const files = ['--policy', fileWith(POLICY), '--scenario-file', scenario, '--plot', plot];
    const { code, stdout } = await bench(...files, '--prime', '0s', '--json');
    expect(code).toBe(0);
    const [bare, { groups }] = JSON.parse(stdout).fairness.runs;
    expect(Object.values(bare.figures.lots).map(({ served }) => served)).toEqual([1, 1, 1, 1]);
    expect(bare.groups.plain.p50).toBeGreaterThan(19);
    expect(groups).toMatchObject({
      plain: { refused: 0, failed: 0 },
      classed: { served: 0 },
      dear: { served: 0 },
    });
    expect(groups.pool.served).toBe(3);
    expect(readFileSync(plot, 'utf8')).toContain('>a&#60;b.yaml<');
  });

  test.concurrent.each([
    ['--policy missing.yaml', 'missing.yaml'],
    ['--scenario-file a.yaml --duration 1s', 'cannot be used with'],
    ['--policy a.yaml --part fairness soak', 'only --part fairness'],
    ['--soak-for 2min', 'no effect without --part soak'],
    ['--plot policy.yaml', 'ends in .svg'],
  ])('refuses %s', async (args, message) => {
    const { code, stdout, stderr } = await bench(...args.split(' '));
    expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
    expect(stderr).toContain(message);
    expect(stderr).not.toContain('    at ');
  });
});
