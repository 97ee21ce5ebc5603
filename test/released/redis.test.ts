import { setTimeout as sleep } from 'node:timers/promises';
import Fastify from 'fastify';
import { describe, expect, it, onTestFinished } from 'vitest';
import { eventually, send } from '../support/http.js';
import { startRedis } from '../support/redis.js';
import { load, released, serve } from './harness.js';

const { createScheduler } = await load('.');
const { redisStore } = await load('./redis');

/** So long that a test neither crosses the edge of a window nor sees a balance refill. */
const WINDOW_MS = 300 * 86_400_000;
const ALGORITHMS = ['token-bucket', 'fixed-window', 'sliding-counter', 'sliding-log'];
const limitOf = (algorithm) => ({ name: algorithm, algorithm, rate: '10/300d' });
const FLEET = 'fairlane:v1:gateways';

function schedulerOn(redis, policy, shareCapacity = false) {
  const store = redisStore(redis.url, { shareCapacity, onError: 'refuse', deadline: '5s' });
  const scheduler = createScheduler(policy, { store });
  onTestFinished(() => scheduler.close({ timeout: 0 }));
  return scheduler;
}

async function timeOf({ client }) {
  const [seconds, microseconds] = await client.time();
  return seconds * 1000 + Math.floor(microseconds / 1000);
}

async function balancesIn({ client }) {
  const keys = (await client.keys('*:v1:{*')).sort();
  return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await client.hgetall(key)])));
}

/** A balance with its times moved: `at`, and the time of each entry of a sliding log. */
function shifted(balance, ms) {
  const move = (value) => value.replace(/^\d+/, (time) => `${Number(time) + ms}`);
  const fields = Object.entries(balance);
  return Object.fromEntries(
    fields.map(([name, value]) => [name, /^(at|\d+)$/.test(name) ? move(value) : value]),
  );
}

/** The numbers in each field, with times in hours before `now`, so that two runs can be compared. */
function comparable(balance, now) {
  const read = (word) => (word > 1e12 ? Math.trunc((now - word) / 3_600_000) : Number(word));
  const numbersIn = (value) => value.split(' ').map((word) => Math.round(read(word) * 1000) / 1000 + 0);
  const fields = Object.entries(balance);
  return Object.fromEntries(
    fields.map(([name, value]) => [name, name === 'algorithm' ? value : numbersIn(value)]),
  );
}

describe.each(ALGORITHMS)('a balance of %s', (algorithm) => {
  const name = `balance-${algorithm}.json`;

  it('is written under the released key, with the released fields', async (context) => {
    const redis = await startRedis(context);
    const scheduler = schedulerOn(redis, { limits: [limitOf(algorithm)] });
    await scheduler.run({ client: 'acme', cost: 3 }, () => sleep(5));
    const permit = await scheduler.acquire({ client: 'acme', cost: 4 });
    permit.release();
    const [[key, balance]] = Object.entries(await balancesIn(redis));
    const expected = released(name, { key, balance, resetMs: permit.limits[0].resetMs });

    expect(key).toBe(expected.key);
    expect(comparable(balance, await timeOf(redis))).toMatchObject(
      comparable(expected.balance, expected.balance.at),
    );
    expect(await redis.client.pttl(key)).toBeGreaterThan(0);
    if (algorithm === 'fixed-window') {
      // Each client's windows begin at an offset of its own, on which all gateways must agree.
      const edgeOf = ({ at }, resetMs) => (Number(at) + resetMs) % WINDOW_MS;
      expect(edgeOf(balance, permit.limits[0].resetMs)).toBe(edgeOf(expected.balance, expected.resetMs));
    }
  });

  it('is honoured as the release left it, with 7 of 10 spent', async (context) => {
    const redis = await startRedis(context);
    const { key, balance } = released(name);
    await redis.client.hset(key, shifted(balance, (await timeOf(redis)) - balance.at));
    const scheduler = schedulerOn(redis, { limits: [limitOf(algorithm)] });
    const spend = (cost) =>
      scheduler.run({ client: 'acme', cost }, () => 'served').catch(({ reason }) => reason);
    expect([await spend(4), await spend(3), await spend(1)]).toEqual(['limit', 'served', 'limit']);
  });
});

it('carries a released sliding counter over into the next window', async (context) => {
  const redis = await startRedis(context);
  const [{ key, balance }, now] = [released('balance-sliding-counter.json'), await timeOf(redis)];
  await redis.client.hset(key, shifted(balance, now - WINDOW_MS - balance.at));
  await schedulerOn(redis, { limits: [limitOf('sliding-counter')] }).run(
    { client: 'acme', cost: 2 },
    () => {},
  );
  expect(await redis.client.hgetall(key)).toMatchObject({ current: '2', previous: '7' });
});

it('keeps the balances of HTTP clients and of unnamed limits under the released keys', async (context) => {
  const redis = await startRedis(context);
  const { url } = await serve({
    store: { redis: redis.url, prefix: 'shop', deadline: '5s' },
    client: { key: ['header:x-api-key', 'header:x-tenant', 'cookie:session', 'header:x-app+ip', 'ip'] },
    limits: ['100/h'],
    classes: { paid: { limits: [{ rate: '50/24h', count: 'requests' }] } },
    rules: [
      {
        match: { path: '/feed' },
        client: 'readers',
        class: 'paid',
        limits: [{ rate: '1MB/h', count: 'bytes' }],
      },
    ],
  });
  const senders = [
    {},
    { 'x-api-key': 'k' },
    { 'x-tenant': 'acme' },
    { cookie: 'session=s' },
    { 'x-app': 'a' },
  ];
  for (const headers of senders) await send(url, { headers });
  await send(`${url}/feed`);
  // Bytes are charged after the response has ended.
  await eventually(async () => expect(await redis.client.keys('*:bytes:*')).toHaveLength(1));
  const keys = Object.keys(await balancesIn(redis));
  expect(keys).toEqual(expect.arrayContaining(released('balance-keys.json', keys)));
});

describe('a fleet', () => {
  const POLICY = {
    capacity: { concurrency: 12, rate: '100000/s' },
    classes: { paid: { capacity: { concurrency: 4, rate: '50000/s' } } },
    queue: { maxWait: 'unlimited' },
  };

  /** Asks for `count` permits, and holds those that it gets. */
  function flood(scheduler, request, count) {
    for (let sent = 0; sent < count; sent++) scheduler.acquire(request).catch(() => {});
  }

  /** Reads a gateway's entry as the release does: its expiry, leases and report, a line each. */
  function read(entry) {
    const [, expiresAt, leases, report] = /^(\d+)\n([^\n]*)\n(.*)$/s.exec(entry);
    const { asks, weights } = JSON.parse(report);
    const rows = asks.map(([name, id, count, rate, slots]) => ({ name, id, count, rate, slots }));
    return { expiresAt: Number(expiresAt), leases: JSON.parse(leases), asks: rows, weights };
  }

  /** The only gateway's entry, once its measure of recent arrivals has faded and what waits is left. */
  async function settledEntry(redis, scheduler, running) {
    await eventually(() => expect(scheduler.stats().running).toBe(running));
    await sleep(2000);
    return (await redis.client.hvals(FLEET))[0];
  }

  /** Keeps a released gateway in the fleet, with its recorded report, and with its recorded leases or none. */
  async function join(redis, name, { leased }) {
    const [, leases, report] = released(name).entry.split('\n');
    const entry = [(await timeOf(redis)) + 60_000, leased ? leases : '{}', report].join('\n');
    await redis.client.hset(FLEET, 'released', entry);
  }

  const near = (amount) => expect.toSatisfy((value) => value > amount / 1.5 && value < amount * 1.5);
  const totalOf = (asks, key) => asks.reduce((sum, ask) => sum + ask[key], 0);

  it('is told of leases, demand and live weights in the released form', async (context) => {
    const redis = await startRedis(context);
    const scheduler = schedulerOn(redis, POLICY, true);
    const app = Fastify().register((await load('./admin')).default, { scheduler });
    onTestFinished(() => app.close());
    await app.inject({ method: 'PATCH', url: '/api/classes/paid', body: { weight: 5 } });
    flood(scheduler, { client: 'acme', cost: 2 }, 40);
    const entry = await settledEntry(redis, scheduler, 12);
    const [observed, expected] = [read(entry), read(released('gateway-busy.json', { entry }).entry)];

    expect(observed.leases).toMatchObject(expected.leases);
    expect(observed.weights.map((row) => row.slice(0, 3))).toEqual(expected.weights);
    expect(observed.asks).toEqual(
      expected.asks.map((ask) => ({ ...ask, rate: near(ask.rate), slots: near(ask.slots) })),
    );
    expect(Math.abs(observed.expiresAt - (await timeOf(redis)))).toBeLessThanOrEqual(2000);
  });

  it('is told of every client of a crowd, by name or in a row for the rest', async (context) => {
    const redis = await startRedis(context);
    const scheduler = schedulerOn(redis, POLICY, true);
    for (let client = 0; client < 40; client++) flood(scheduler, { client: `c${client}`, class: 'paid' }, 3);
    const entry = await settledEntry(redis, scheduler, 4);
    const [{ asks }, expected] = [read(entry), read(released('gateway-crowd.json', { entry }).entry)];

    expect(asks.filter(({ name, id, count }) => name !== 'paid' || (id >= 0 && count !== 1))).toEqual([]);
    expect(totalOf(asks, 'count')).toBe(40);
    for (const key of ['rate', 'slots'])
      expect(totalOf(asks, key)).toEqual(near(totalOf(expected.asks, key)));
  });

  it("leaves a released gateway's leases alone, and takes its live weights", async (context) => {
    const redis = await startRedis(context);
    await join(redis, 'gateway-busy.json', { leased: true });
    const scheduler = schedulerOn(redis, POLICY, true);
    flood(scheduler, { client: 'other' }, 40);
    await eventually(() =>
      expect(scheduler.stats()).toMatchObject({
        store: { up: true, gateways: 2 },
        classes: { paid: { weight: 5 } },
      }),
    );
    await sleep(500);
    expect(scheduler.stats()).toMatchObject({ concurrency: 0, running: 0, queued: 40 });
    await redis.client.hdel(FLEET, 'released');
    await eventually(() => expect(scheduler.stats().running).toBe(12));
  });

  // If two gateways divided the slots differently, one would be left with less than its share.
  it.for([
    { there: 'gateway-busy.json', here: ['other'], slots: 6 },
    // Half of acme's six slots, and all of the other's. If acme were taken for two clients, it would be 8.
    { there: 'gateway-busy.json', here: ['acme', 'other'], slots: 9 },
    // The crowd is held to its class's cap of 4.
    { there: 'gateway-crowd.json', here: ['other'], slots: 8 },
  ])('leases $slots of 12 slots for $here beside $there', async ({ there, here, slots }, context) => {
    const redis = await startRedis(context);
    await join(redis, there, { leased: false });
    const scheduler = schedulerOn(redis, POLICY, true);
    for (const client of here) flood(scheduler, { client }, 40);
    await eventually(() => expect(scheduler.stats().store.gateways).toBe(2));
    // The first lease was asked for before the other gateway was known.
    await sleep(500);
    await eventually(() => expect(scheduler.stats().concurrency).toBe(slots));
  });
});
