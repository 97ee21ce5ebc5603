import { describe, expect, test } from 'vitest';
import { loadDocument } from '../../src/config/document.js';
import { loadPolicy } from '../../src/config/policy-file.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { alternativesTo } from '../../src/sim/alternatives.js';
import { parseScenario } from '../../src/sim/scenario.js';
import { simulate } from '../../src/sim/simulate.js';
import { servedShare } from '../../src/sim/tally.js';

const run = (scenario, policy = {}) =>
  simulate(parseScenario({ duration: '10s', ...scenario }, 'file'), parsePolicy(policy));
const only = (group, more = {}, policy = {}) =>
  run({ clients: [{ name: 'a', ...group }], ...more }, policy).groups.a;
const example = (name) =>
  loadDocument(`examples/scenarios/${name}.yaml`, (value) => parseScenario(value, 'file'));
const near = (value, part) => ({
  asymmetricMatch: (actual) => Math.abs(actual / value - 1) <= part,
  toString: () => `near ${value}`,
});

test('a seed gives one result, and another seed another', () => {
  const scenario = { backend: { slots: 2 }, clients: [{ name: 'a', count: 3, rate: '50/s' }] };
  expect(run(scenario)).toEqual(run(scenario));
  expect(run({ ...scenario, seed: 2 }).groups).not.toEqual(run(scenario).groups);
});

test('one slot with exponential work has the latencies of an M/M/1 queue', () => {
  const work = { mean: '10ms', distribution: 'exponential' };
  const { groups, backend } = run({
    duration: '20min',
    backend: { slots: 1 },
    clients: [{ name: 'a', rate: '50/s', work }],
  });
  expect(groups.a).toMatchObject({ p50: near(20 * Math.log(2), 0.03), p99: near(20 * Math.log(100), 0.05) });
  expect(backend.busy).toBeCloseTo(0.5, 1);
});

describe('a caller with a timeout', () => {
  const oneSlot = { capacity: { concurrency: 1 }, queue: { target: 'unlimited' } };
  const alone = (client, policy = oneSlot, more = {}) =>
    run({ backend: { slots: 1 }, clients: [{ name: 'a', ...client }], ...more }, policy);

  test('leaves the queue, so that its work is never done', () => {
    const clients = [
      { name: 'holder', concurrency: 1, work: '5s', stop: '1s' },
      { name: 'a', rate: '10/s', arrivals: 'even', work: '1s', timeout: '1s', start: '1s', stop: '3s' },
    ];
    const { groups, backend } = run({ backend: { slots: 1 }, clients }, oneSlot);
    expect(groups.a).toMatchObject({ sent: 20, gaveUp: 20, failed: 0 });
    expect(backend).toMatchObject({ busy: 0.5, useful: 0.5 });
  });

  test('leaves its slot held once it has started, and goes on from that moment', () => {
    // The second request is sent at 2.5 s, and starts when the first one's work ends at 3 s.
    const { groups, backend } = alone({ concurrency: 1, work: '3s', timeout: '2.5s', stop: '4s' });
    expect(groups.a).toMatchObject({ sent: 2, served: 0, gaveUp: 2 });
    expect(backend).toMatchObject({ busy: 0.6, useful: 0 });
  });

  test('retries after giving up', () => {
    const client = { concurrency: 1, think: '1min', work: '1min', timeout: '1s', retry: 'at-once' };
    expect(alone(client).groups.a).toMatchObject({ sent: 4, gaveUp: 4 });
  });

  test('that is answered in time makes all the work of the run useful, however long it is', () => {
    const { groups, backend } = alone({ concurrency: 1, work: '7s', timeout: '8s' }, oneSlot, {
      warmUp: '2s',
    });
    expect(groups.a).toMatchObject({ served: 1, gaveUp: 0 });
    expect(backend).toMatchObject({ busy: 1, useful: 1 });
  });

  test('gets next to nothing from the fifo alternative under a lasting overload', () => {
    const clients = [{ name: 'a', count: 2, rate: '60/s', work: '100ms', timeout: '5s' }];
    const scenario = parseScenario(
      { duration: '1min', warmUp: '30s', backend: { slots: 8 }, clients },
      'file',
    );
    const policy = parsePolicy({ capacity: { concurrency: 8 } });
    const fifo = alternativesTo(policy, scenario).find(({ name }) => name === 'fifo');
    expect(simulate(scenario, fifo.policy, fifo).backend.useful).toBeLessThan(0.1);
    expect(simulate(scenario, policy).backend.useful).toBeGreaterThan(0.95);
  });
});

test('a row has the median time to a refusal', () => {
  const policy = { capacity: { concurrency: 1 }, queue: { maxWait: '2s', target: 'unlimited' } };
  expect(only({ concurrency: 2, work: '1min' }, {}, policy).refusedP50).toEqual(near(2000, 0.01));
});

test('shares follow weights, and every request is accounted for', () => {
  const clients = ['gold', 'default'].map((name) => ({ name, class: name, rate: '500/s', cost: 2 }));
  const { classes, weights, refusals, timeline } = run(
    { clients },
    { capacity: { rate: '400/s' }, classes: { gold: { weight: 3 } } },
  );
  expect(weights).toEqual({ default: 1, gold: 3 });
  expect(classes.gold.share).toBeCloseTo(0.75, 1);
  for (const { sent, served, refused } of Object.values(classes)) expect(served + refused).toBe(sent);
  expect(refusals['queue-full'] + refusals.timeout).toBe(classes.gold.refused + classes.default.refused);
  expect(timeline.classes.gold.reduce((sum, { service }) => sum + service, 0)).toEqual(near(3000, 0.03));
});

describe('clients', () => {
  test.each([
    [
      { rate: '10/s', arrivals: 'even', count: 3 },
      { sent: 300, p99: 10 },
    ],
    [
      { rate: '10/s', arrivals: 'even', burst: 5 },
      { sent: 100, p50: 30, p99: 50 },
    ],
    [{ rate: '10/s', arrivals: 'even', start: '2s', stop: '5s' }, { sent: 30 }],
    [{ concurrency: 4 }, { sent: near(1000, 0.01), p50: 40 }],
    [
      { concurrency: 1, think: '90ms' },
      { sent: near(100, 0.02), p99: 10 },
    ],
  ])('%j before one slot', (group, expected) => {
    expect(only(group, { backend: { slots: 1 } })).toMatchObject(expected);
  });

  test.each([
    [{ mean: '10ms', distribution: 'log-normal' }, 10 * Math.exp(-0.5), 10 * Math.exp(2.326 - 0.5)],
    [[{ mean: '1ms', weight: 9 }, '500ms'], 1, 500],
  ])('work %j', (work, p50, p99) => {
    expect(only({ rate: '5000/s', work })).toMatchObject({ p50: near(p50, 0.05), p99: near(p99, 0.05) });
  });

  test.each([
    [false, 1],
    [7, 7],
    [true, 1000],
  ])('rotate: %s gets %i past a limit of one', (rotate, served) => {
    expect(only({ rate: '100/s', arrivals: 'even', rotate }, {}, { limits: '1/h' }).served).toBe(served);
  });

  test.each([
    ['never', { sent: 2, served: 1 }],
    ['at-once', { sent: 5, served: 1 }],
    ['retry-after', { sent: 3, served: 2 }],
  ])('retry: %s', (retry, expected) => {
    const group = { concurrency: 2, think: '1h', retry };
    expect(only(group, {}, { limits: '1/2s' })).toMatchObject(expected);
  });

  test('the rules see their requests and keys', () => {
    const clients = [
      { name: 'bot', count: 5, rate: '10/s', request: { headers: { 'User-Agent': 'GPTBot' } } },
      { name: 'acme', rate: '10/s' },
      { name: 'probe', rate: '10/s', request: { path: '/health', ip: '10.0.0.1' } },
    ];
    const rules = [
      { match: { crawler: 'ai' }, client: 'crawlers' },
      { match: { client: 'acme' }, cost: 2 },
      { match: { path: '/health', ip: '10.0.0.0/8' }, exempt: true },
    ];
    const { bot, acme, probe } = run({ clients }, { rules, limits: '10/24h' }).groups;
    expect([bot.served, acme.served, probe.refused]).toEqual([10, 5, 0]);
  });
});

describe('the backend', () => {
  const flood = { rate: '1000/s', arrivals: 'even' };

  test.each([
    [{ slots: 2, backlog: 0 }, 2000],
    [{ slots: 2, backlog: 2, changes: { at: '5s', slots: 6 } }, 4000],
    [{ slots: 2, backlog: 2, slowdown: 1 }, 1000],
  ])('%j serves %i and fails the rest', (backend, served) => {
    const report = run({ backend, clients: { name: 'a', ...flood } });
    expect(report.groups.a).toMatchObject({ sent: 10_000, served: near(served, 0.05), refused: 0 });
    expect(report.backend.busy).toBeGreaterThan(0.95);
  });

  test('idles during the round trip', () => {
    const { backend } = run(
      { backend: { slots: 2, delay: '10ms' }, clients: { name: 'a', ...flood } },
      { capacity: { concurrency: 2 } },
    );
    expect(backend.busy).toBeCloseTo(0.5, 2);
  });

  test('fails what it has not answered within timeouts.response', () => {
    const row = only(
      { ...flood, rate: '200/s' },
      { backend: { slots: 1 } },
      { timeouts: { response: '1s' } },
    );
    expect(row).toMatchObject({ sent: 2000, served: near(200, 0.02), p99: near(1000, 0.02) });
  });
});

describe('the example scenarios', () => {
  const policy = loadPolicy('examples/noisy-tenants.yaml');

  test.each(['flood', 'crowd', 'heavy', 'slow', 'rotate'])(
    'in %s the victim is served, and not in a FIFO queue',
    (name) => {
      const scenario = example(name);
      // An answer that comes seconds late is no service.
      scenario.clients[0].timeout = 3000;
      const [nothing, fifo, global] = alternativesTo(policy, scenario);
      expect(servedShare(simulate(scenario, policy).groups.victim)).toBeGreaterThan(0.99);
      for (const { policy: other, oneQueue } of [nothing, fifo, global]) {
        expect(servedShare(simulate(scenario, other, { oneQueue }).groups.victim)).toBeLessThan(0.65);
      }
    },
  );

  test('per-client limits stop a flood but idle the backend, and do not stop a crowd', () => {
    const [flood, crowd] = ['flood', 'crowd'].map((name) =>
      simulate(example(name), alternativesTo(policy, example(name))[3].policy),
    );
    expect(servedShare(flood.groups.victim)).toBeGreaterThan(0.99);
    expect(flood.backend.busy).toBeLessThan(0.8);
    expect(servedShare(crowd.groups.victim)).toBeLessThan(0.3);
  });
});
