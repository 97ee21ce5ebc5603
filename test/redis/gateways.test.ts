import http from 'node:http';
import { Pool } from 'undici';
import { describe, expect, it, onTestFinished } from 'vitest';
import { middleware } from '../../src/adapters/middleware/index.js';
import { redisStore } from '../../src/cluster/redis/index.js';
import { ALGORITHMS } from '../core/limits-harness.js';
import { fileWith, serve } from '../support/cli.js';
import { FRONTS } from '../support/fronts.js';
import { deadUrl, echo, gatewayFor, listen, send } from '../support/http.js';
import { startRedis } from '../support/redis.js';
import { PATIENT, quietWarnings } from './limits-harness.js';

/** So long that no edge or refill falls within a test. */
const WINDOW = '87600h';

it('admits exactly 100 at three gateways at once, under each algorithm', async (context) => {
  const redis = await startRedis(context);
  const policy = {
    upstream: await listen(http.createServer((_, response) => response.end())),
    store: { redis: redis.url, ...PATIENT },
    rules: ALGORITHMS.map((algorithm) => ({
      match: { path: `/${algorithm}` },
      limits: [{ rate: `100/${WINDOW}`, algorithm }],
    })),
  };
  const file = fileWith(JSON.stringify(policy), 'policy.json');
  const gateways = await Promise.all([0, 1, 2].map(() => serve(['--config', file])));
  const pools = gateways.map(({ url }) => new Pool(url, { connections: 20 }));
  onTestFinished(() => Promise.all(pools.map((pool) => pool.destroy())));

  for (const algorithm of ALGORITHMS) {
    const responses = await Promise.all(
      Array.from({ length: 300 }, async (_, index) => {
        const response = await pools[index % 3].request({ method: 'GET', path: `/${algorithm}` });
        await response.body.dump();
        return response;
      }),
    );
    const withStatus = (status) => responses.filter(({ statusCode }) => statusCode === status);
    expect([withStatus(200).length, withStatus(429).length], algorithm).toEqual([100, 200]);
    const remainders = withStatus(200).map(({ headers }) => Number(/;r=(\d+)/.exec(headers.ratelimit)[1]));
    expect(remainders.sort((a, b) => a - b)).toEqual([...Array(100).keys()]);
  }
});

it('asks Redis once for all the limits of a request, and not at all for a flood', async (context) => {
  const redis = await startRedis(context);
  const limits = ALGORITHMS.map((algorithm) => ({ rate: `10/${WINDOW}`, algorithm }));
  const { url } = await gatewayFor(echo, { limits, store: { redis: redis.url, ...PATIENT } });
  await send(url);
  const monitor = await redis.client.monitor();
  onTestFinished(() => monitor.disconnect());
  const asked = [];
  const ended = new Promise((resolve) =>
    monitor.on('monitor', (_time, args, source) => {
      if (args[0] === 'echo') resolve();
      else if (source !== 'lua' && args.some((arg) => arg.includes(':v1:{'))) asked.push(args[0]);
    }),
  );
  const statuses = [];
  for (let sent = 0; sent < 60; sent++) statuses.push((await send(url)).status);
  await Promise.all([redis.client.echo('end'), ended]);
  expect(statuses).toEqual([...Array(9).fill(200), ...Array(51).fill(429)]);
  expect(asked).toEqual(Array(10).fill('evalsha'));
});

const STARTERS = {
  gateway: (policy, redis, options) => gatewayFor(echo, { ...policy, store: { redis, ...options } }),
  plugin: (policy, redis, options) => FRONTS.plugin(echo, { ...policy, store: redisStore(redis, options) }),
  async middleware(policy, redis, options) {
    const fair = middleware({ ...policy, store: redisStore(redis, options) });
    onTestFinished(() => fair.scheduler.close({ timeout: 0 }));
    const server = http.createServer((request, response) =>
      fair(request, response, () => void echo(request, response)),
    );
    return { url: await listen(server) };
  },
};

describe.each(Object.keys(STARTERS))('the %s with a store', (name) => {
  const start = (url, policy, options = {}) => STARTERS[name](policy, url, { ...PATIENT, ...options });

  it('shares a budget, and says what is left of it and when to retry', async (context) => {
    const redis = await startRedis(context);
    const policy = { limits: [{ name: 'day', rate: '2/24h', algorithm: 'sliding-log' }] };
    const [one, other] = [await start(redis.url, policy), await start(redis.url, policy)];
    const responses = [];
    for (const { url } of [one, other, one, one])
      responses.push(await send(url, { method: 'POST', body: 'x' }));
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 429, 429]);
    expect(responses[0].json().body).toBe('x');
    expect(responses[0].headers.ratelimit).toMatch(/^"day";r=1;t=86[34]\d\d$/);
    for (const { headers } of responses.slice(2)) {
      expect(headers['retry-after']).toMatch(/^86[34]\d\d$/);
      expect(headers.ratelimit).toBe(`"day";r=0;t=${headers['retry-after']}`);
      expect(headers['ratelimit-policy']).toBe('"day";q=2;w=86400');
    }
  });

  it('answers 503 without Redis, if told to refuse', async () => {
    quietWarnings();
    const dead = (await deadUrl()).replace('http', 'redis');
    const response = await send((await start(dead, { limits: ['9/h'] }, { onError: 'refuse' })).url);
    expect([response.status, response.headers['retry-after'], response.json().reason]).toEqual([
      503,
      '1',
      'store',
    ]);
  });
});
