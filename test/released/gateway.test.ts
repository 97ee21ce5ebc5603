import Fastify from 'fastify';
import { Registry } from 'prom-client';
import { expect, it, onTestFinished } from 'vitest';
import { eventually, send } from '../support/http.js';
import { startRedis } from '../support/redis.js';
import { expectNoneLost, fixture, json, load, policyFile, released, serve, shapeOf } from './harness.js';

const POLICY = {
  capacity: { concurrency: 4, rate: '1000/s' },
  client: { key: ['header:x-api-key', 'ip'] },
  classes: { paid: { weight: 3, capacity: { rate: '500/s' } } },
  limits: [
    { name: 'hourly', rate: '4/h' },
    { name: 'trial', rate: '2/h', dryRun: true },
  ],
  rules: [
    { match: { path: '/health' }, exempt: true },
    { match: { client: 'acme' }, class: 'paid', cost: 2 },
  ],
};

/** A gateway that has had five requests: served, let in by a dry run, refused, anonymous and exempt. */
async function usedGateway(more = {}) {
  const gateway = await serve({ ...POLICY, ...more });
  const headers = { 'x-api-key': 'acme', 'user-agent': 'curl/8', host: 'shop.example' };
  const answers = [];
  for (const path of ['/a?secret=1', '/b', '/c']) answers.push(await send(gateway.url + path, { headers }));
  for (const path of ['/d', '/health']) answers.push(await send(gateway.url + path));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 429, 200, 200]);
  await eventually(() => expect(gateway.logged('request')).toHaveLength(5));
  return { ...gateway, answers };
}

/** For each metric: its type, its set of label names, and each label's values. */
function metricsIn(text) {
  const found = {};
  for (const block of text.split('# TYPE ').slice(1)) {
    const [name, type] = block.split(/\s/);
    const facts = [...block.matchAll(/^(fairlane_\w+)(?:{(.*)})? [\d+-]/gm)].flatMap(
      ([, series, labels = '']) => {
        const pairs = labels.replaceAll('"', '').split(',').filter(Boolean);
        const names = pairs.map((pair) => pair.split('=')[0]).sort();
        return [`${series}{${names}}`, ...pairs];
      },
    );
    if (name.startsWith('fairlane_')) found[name] = [type, ...new Set(facts)];
  }
  return found;
}

it('answers on the admin routes with the released keys and metrics', async (context) => {
  const { admin } = await usedGateway({ store: { redis: (await startRedis(context)).url, deadline: '5s' } });
  const requests = [
    ['GET /'],
    ['GET /healthz'],
    ['GET /metrics'],
    ['GET /api/stats'],
    ['GET /api/clients'],
    ['GET /api/clients?top=1&limited=true'],
    ['GET /api/clients?top=0'],
    ['PATCH /api/classes/paid', '{ "weight": 5 }'],
    ['PATCH /api/classes/unknown', '{ "weight": 5 }'],
  ];
  const routes = {};
  for (const [route, body] of requests) {
    const [method, path] = route.split(' ');
    const answer = await send(admin + path, { method, body });
    const [type] = answer.headers['content-type'].split(';');
    routes[route] = [answer.status, type, ...(type.endsWith('json') ? shapeOf(answer.json()) : [])];
  }
  expectNoneLost('admin-routes.json', routes);
  expectNoneLost('gateway-metrics.json', metricsIn((await send(`${admin}/metrics`)).text));
  expect((await send(`${admin}/api/stats`)).json().classes).toMatchObject({
    default: { weight: 1, outcomes: { served: 1, exempt: 1 } },
    paid: { weight: 5, policyWeight: 3, served: 2, refused: 1, wouldRefuse: 1, cost: 4 },
  });
});

it('gives an application the released metrics and admin routes', async () => {
  const scheduler = (await load('.')).createScheduler({ capacity: POLICY.capacity, classes: POLICY.classes });
  const [app, registry] = [Fastify(), new Registry()];
  onTestFinished(() => Promise.all([app.close(), scheduler.close()]));
  (await load('./metrics')).metrics(scheduler, registry);
  await app.register((await load('./admin')).default, { scheduler, token: 'secret', prefix: '/ops' });
  expectNoneLost('library-metrics.json', metricsIn(await registry.metrics()));
  for (const path of ['/metrics', '/api/stats', '/api/clients']) {
    const statusWith = async (headers) => (await app.inject({ url: `/ops${path}`, headers })).statusCode;
    expect([await statusWith({}), await statusWith({ authorization: 'Bearer secret' })]).toEqual([401, 200]);
  }
});

it('refuses with the released document and headers', async () => {
  const [served, , refused] = (await usedGateway()).answers;
  expect(served.headers['ratelimit-policy']).toBe('"hourly";q=4;w=3600');
  expect(served.headers.ratelimit).toBe('"hourly";r=2;t=1800');
  expect(refused.headers['content-type']).toMatch(/^application\/problem\+json/);
  expect(refused.json()).toMatchObject({
    type: 'about:blank',
    title: 'Too Many Requests',
    status: 429,
    reason: 'limit',
    limit: 'hourly',
    retryAfter: Number(refused.headers['retry-after']),
    detail: expect.any(String),
  });
});

it('writes the released fields to the access log', async () => {
  const { logged } = await usedGateway();
  // The name of the machine stays out of the recording.
  const text = logged('request').map(
    (line) => `${JSON.stringify({ ...line, hostname: line.hostname && 'gateway' })}\n`,
  );
  const lines = released('access.log', text.join('')).trim().split('\n');
  const VARYING = ['time', 'pid', 'hostname', 'host', 'wait', 'work', 'duration'];
  const loosely = (key, value) => (VARYING.includes(key) ? expect.any(value.constructor) : value);
  expect(logged('request')).toMatchObject(lines.map((line) => JSON.parse(line, loosely)));
});

it("replays the released gateway's access log to the same decisions", async () => {
  expect(await json(['replay', fixture('recorded/access.log'), '-c', policyFile(POLICY)])).toMatchObject({
    lines: 5,
    skipped: 0,
    classes: { paid: { sent: 3, served: 2, refused: 1 }, default: { sent: 2, served: 2 } },
  });
});
