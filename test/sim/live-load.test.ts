import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Arrivals } from '../../src/sim/live/arrivals.js';
import { Load } from '../../src/sim/live/load.js';
import { Tally } from '../../src/sim/tally.js';

const group = (name, traits = {}) => ({ name, rate: 200, workMs: 7, ...traits });

describe('arrivals', () => {
  function plan(traits, seed = 1, length = 20_000) {
    const arrivals = new Arrivals(group('g', traits), seed, 0);
    return Array.from({ length }, () => ({ at: arrivals.next, key: arrivals.take() }));
  }

  test('are Poisson, at the rate of each client', () => {
    const requests = plan({ count: 4, rate: 25 });
    expect(new Set(requests.map(({ key }) => key))).toEqual(new Set(['g-1', 'g-2', 'g-3', 'g-4']));
    const times = requests.filter(({ key }) => key === 'g-2').map(({ at }) => at);
    const gaps = times.slice(1).map((at, index) => at - times[index]);
    expect(times.at(-1) / times.length / 40).toBeCloseTo(1, 1);
    expect(gaps.filter((gap) => gap > 40).length / gaps.length).toBeCloseTo(1 / Math.E, 1);
  });

  test('follow the seed', () => {
    expect(plan({}, 1, 10)).toEqual(plan({}, 1, 10));
    expect(plan({}, 2, 10)).not.toEqual(plan({}, 1, 10));
  });

  test('come only between start and stop', () => {
    const times = plan({ startMs: 1000, stopMs: 2000 }, 1, 400).map(({ at }) => at);
    const sent = times.filter(Number.isFinite);
    expect(sent.length / 200).toBeCloseTo(1, 0.5);
    expect(Math.min(...sent)).toBeGreaterThan(1000);
    expect(Math.max(...sent)).toBeLessThan(2000);
  });

  test('draw their work as a scenario says', () => {
    const workMs = [{ mean: 300, distribution: 'log-normal', sigma: 0.5, weight: 1 }];
    const arrivals = new Arrivals(group('g', { workMs }), 1, 0);
    const drawn = Array.from({ length: 10_000 }, () => arrivals.work()).sort((a, b) => a - b);
    expect(drawn.reduce((sum, ms) => sum + ms) / 10_000 / 300).toBeCloseTo(1, 1);
    expect(drawn[5000] / 300).toBeCloseTo(Math.exp(-0.125), 1);
  });

  test('never repeat a rotating key', () => {
    expect(new Set(plan({ rotate: true }).map(({ key }) => key)).size).toBe(20_000);
  });

  test.each([{ rate: 0 }, { rate: Infinity }, { rate: Number.NaN }, { count: 0 }, { count: 1.5 }])(
    'refuse %o',
    (traits) => expect(() => plan(traits)).toThrow(RangeError),
  );
});

test('latencies are those of the served', () => {
  const tally = new Tally();
  tally.add('refused', 5000);
  expect(tally.row()).toMatchObject({ p50: null, p99: null });
  for (let ms = 100; ms > 0; ms--) tally.add('served', ms);
  expect(tally.row()).toMatchObject({ sent: 101, served: 100, refused: 1, failed: 0, p50: 50, p99: 99 });
});

describe('the load', () => {
  async function setUp(handle = (_request, response) => response.end(), options = {}) {
    const seen = [];
    const server = createServer((request, response) => {
      seen.push(request.headers);
      handle(request, response);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const load = new Load(`http://127.0.0.1:${server.address().port}`, options);
    onTestFinished(async () => {
      await load.close();
      server.close().closeAllConnections();
    });
    return { load, seen };
  }
  const until = (condition) => vi.waitUntil(condition, { timeout: 20_000 });

  test.each([
    ['200', 'served', (response) => response.end()],
    ['429', 'refused', (response) => response.writeHead(429).end()],
    ['503 with Retry-After', 'refused', (response) => response.writeHead(503, { 'retry-after': 1 }).end()],
    ['a bare 503', 'failed', (response) => response.writeHead(503).end()],
    ['a reset', 'failed', (response) => response.destroy()],
    ['silence', 'failed', () => {}, { timeoutMs: 100 }],
  ])('counts %s as %s', async (_answer, outcome, answer, options = {}) => {
    const { load } = await setUp((_request, response) => answer(response), options);
    load.start(group('a'));
    const { a } = (await load.measure(100)).groups;
    expect(a.sent).toBeGreaterThan(0);
    expect(a[outcome]).toBe(a.sent);
  });

  test('a caller that gives up closes its connection, and its work was of no use', async () => {
    let closed = 0;
    const hold = (request) => request.socket.once('close', () => closed++);
    const { load, seen } = await setUp(hold, { timeoutMs: 10 });
    load.start(group('a', { timeoutMs: 1200, stopMs: 100 }));
    const { groups, usefulMs } = await load.measure(100);
    expect(groups.a.gaveUp).toBeGreaterThan(0);
    expect(groups.a.gaveUp).toBe(groups.a.sent);
    expect(usefulMs).toBe(0);
    await until(() => closed === seen.length && load.open === 0);
  });

  test('work is useful as far as it lies in the measurement, whenever it was asked for', async () => {
    const held = [];
    const { load } = await setUp((_request, response) => held.push(response));
    load.start({ name: 'a', concurrency: 1, workMs: 60_000, timeoutMs: 60_000 });
    await until(() => held.length === 1);
    const report = load.measure(500);
    held[0].end();
    await until(() => held.length === 2);
    load.stop('a');
    held[1].writeHead(429).end();
    const { usefulMs } = await report;
    expect(usefulMs).toBeGreaterThan(0);
    expect(usefulMs).toBeLessThanOrEqual(500);
  });

  test('a batch keeps its number of requests open', async () => {
    const held = [];
    const { load } = await setUp((_request, response) => held.push(response));
    load.start({ name: 'a', concurrency: 5, workMs: 1 });
    await until(() => held.length >= 5);
    held[0].end();
    held[1].end();
    await until(() => held.length >= 7);
    expect([held.length, load.open]).toEqual([7, 5]);
  });

  test('sends key, work and headers without waiting for answers', async () => {
    const { load, seen } = await setUp(() => {});
    load.start(group('a', { headers: { 'x-plan': 'paid' } }));
    await until(() => seen.length >= 20);
    expect(seen[19]).toMatchObject({ 'x-key': 'a', 'x-work-ms': '7', 'x-plan': 'paid' });
  });

  test('counts neither the warm-up nor a stopped group, but one that starts late', async () => {
    const { load, seen } = await setUp();
    load.start(group('early'));
    await until(() => seen.length >= 5);
    const report = load.measure(300);
    load.stop('early');
    load.start(group('late'));
    const { early, late } = (await report).groups;
    expect(early.sent).toBe(0);
    expect(late.served).toBeGreaterThan(0);
  });

  test('after a stall sends all it owes, counts the delay and says that it fell behind', async () => {
    const { load } = await setUp();
    const report = load.measure(300);
    load.start(group('a', { rate: 1000 }));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
    const { groups, generator } = await report;
    expect(groups.a.served).toBeGreaterThan(200);
    expect(groups.a.p50).toBeGreaterThan(300);
    expect(generator.keptUp).toBe(false);
  });

  test('ends a measurement when closed', async () => {
    const { load, seen } = await setUp(() => {});
    load.start(group('a'));
    const report = load.measure(600_000);
    await until(() => seen.length >= 3);
    await load.close();
    expect((await report).groups.a.failed).toBeGreaterThan(0);
  });
});
