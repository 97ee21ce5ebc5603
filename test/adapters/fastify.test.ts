import { AsyncLocalStorage } from 'node:async_hooks';
import cors from '@fastify/cors';
import { describe, expect, test } from 'vitest';
import fairlane from '../../src/adapters/fastify/index.js';
import { fastifyApp } from '../support/fronts.js';

const ok = async () => 'ok';

async function appWith(options, fastifyOptions = {}) {
  const app = fastifyApp(fastifyOptions);
  await app.register(fairlane, options);
  return app;
}

async function statuses(app, ...requests) {
  const seen = [];
  for (const request of requests) seen.push((await app.inject(request)).statusCode);
  return seen;
}

describe.each(['onRequest', 'preHandler'])('hook: %s', (hook) => {
  test.each([true, false])('schedules routes and 404s, whether or not it is awaited: %s', async (awaited) => {
    const app = fastifyApp();
    const registering = app.register(fairlane, { limits: '2/h', hook });
    if (awaited) await registering;
    app.get('/', ok).get('/free', { config: { fairlane: false } }, ok);
    expect(await statuses(app, '/', '/missing', '/', '/missing', '/free')).toEqual([200, 404, 429, 429, 200]);
    expect(app.fairlane.stats().running).toBe(0);
  });

  test('sends refusals through hooks that were added after it', async () => {
    const app = await appWith({ limits: '0/s', hook });
    await app.register(cors, { origin: 'https://app.example' });
    app.addHook('onSend', async (_request, reply) => void reply.header('x-seen', reply.statusCode));
    const { headers } = await app
      .get('/', ok)
      .inject({ url: '/', headers: { origin: 'https://app.example' } });
    expect(headers).toMatchObject({ 'access-control-allow-origin': 'https://app.example', 'x-seen': '429' });
    expect(app.logs.at(-1)).toMatchObject({ msg: 'request completed', res: { statusCode: 429 } });
  });

  test('charges a request once when its handler calls callNotFound', async () => {
    const app = await appWith({ limits: '3/h', hook });
    app.get('/', (_request, reply) => reply.callNotFound());
    expect(await statuses(app, '/missing', '/', '/', '/')).toEqual([404, 404, 404, 429]);
  });
});

test.each([true, false])(
  "preHandler identifies after the route's own hooks; awaited: %s",
  async (awaited) => {
    const app = fastifyApp();
    const identify = async (request) => ({ client: request.user.id });
    const registering = app.register(fairlane, { limits: '1/h', hook: 'preHandler', identify });
    if (awaited) await registering;
    const preHandler = async (request, reply) => {
      if (request.query.user === undefined) return reply.code(401).send();
      request.user = { id: Number(request.query.user) };
    };
    app.get('/', { preHandler }, ok);
    expect(await statuses(app, '/?user=1', '/?user=2', '/?user=1', '/')).toEqual([200, 200, 429, 401]);
  },
);

test('the route wins over identify, and that over the rules, which see its client', async () => {
  const app = await appWith({
    classes: { rule: {}, identify: {}, route: {} },
    limits: [{ rate: '100/24h', name: 'day' }],
    rules: [{ match: { client: 'acme' }, class: 'rule', cost: 2 }],
    identify: ({ query }) => ({ client: 'acme', ...(query.known && { class: 'identify', cost: 10 }) }),
  });
  app.get('/', ok).get('/route', { config: { fairlane: { class: 'route', cost: 30 } } }, ok);
  const left = async (url) => /r=(\d+)/.exec((await app.inject(url)).headers.ratelimit)[1];
  expect([await left('/'), await left('/?known=1'), await left('/route?known=1')]).toEqual([
    '98',
    '88',
    '58',
  ]);
  expect(Object.values(app.fairlane.stats().classes).map(({ served }) => served)).toEqual([0, 1, 1, 1]);
});

test("a route's limits are its own, shared with its HEAD, and add to the policy's", async () => {
  const app = await appWith({ limits: '3/h' });
  const config = { fairlane: { limits: ['1/h'] } };
  app.get('/a', { config }, ok).get('/b', { config }, ok).get('/', ok);
  const requests = ['/a', { method: 'HEAD', url: '/a' }, '/b', '/', '/'];
  expect(await statuses(app, ...requests)).toEqual([200, 429, 200, 200, 429]);
});

test('report settles the true cost, also on a route that is not scheduled', async () => {
  const app = await appWith({ limits: '10/h' });
  const handler = async (request) => request.fairlane.report({ cost: Number(request.query.cost) }) ?? 'ok';
  app.get('/', handler).get('/free', { config: { fairlane: false } }, handler);
  expect(await statuses(app, '/free?cost=99', '/?cost=-1', '/?cost=9', '/?cost=1')).toEqual([
    200, 500, 200, 429,
  ]);
});

test.each([
  [{}, [200, 200]],
  [{ trustProxy: '192.0.2.0/24' }, [200, 429]],
])("the address is Fastify's unless the policy trusts proxies: %j", async (client, expected) => {
  const app = (await appWith({ limits: '1/h', client }, { trustProxy: true })).get('/', ok);
  const via = (address) => ({ url: '/', headers: { 'x-forwarded-for': address } });
  expect(await statuses(app, via('203.0.113.1'), via('203.0.113.2'))).toEqual(expected);
});

test('a request that waited runs in its own async context', async () => {
  const storage = new AsyncLocalStorage();
  const app = await appWith({ capacity: { concurrency: 1 } });
  app.addHook('onRequest', (request, _reply, done) => storage.run(request.query.n, done));
  app.get('/', (_request, reply) => void setTimeout(() => reply.send(storage.getStore()), 5));
  const answers = await Promise.all(['1', '2', '3'].map((n) => app.inject(`/?n=${n}`)));
  expect(answers.map(({ body }) => body)).toEqual(['1', '2', '3']);
});

test('sibling scopes have schedulers of their own, and a nested one is refused', async () => {
  const app = fastifyApp();
  for (const prefix of ['/a', '/b']) {
    app.register(async (scope) => void scope.register(fairlane, { limits: '1/h' }).get('/', ok), {
      prefix,
    });
  }
  expect(await statuses(app.get('/', ok), '/a', '/b', '/a', '/', '/')).toEqual([200, 200, 429, 200, 200]);
  await expect((await appWith({})).register(fairlane)).rejects.toThrow('already registered');
});

describe('bad input', () => {
  test.each([
    [{ limit: '1/s' }, 'did you mean "limits"'],
    [{ hook: 'onSend' }, 'hook: expected onRequest or preHandler'],
    [{ identify: 'x-user' }, 'identify: expected a function'],
  ])('%j is refused at registration', async (options, message) => {
    await expect(appWith(options)).rejects.toThrow(message);
  });

  test('a bad config names its route', async () => {
    const app = await appWith({});
    expect(() => app.get('/a', { config: { fairlane: { cost: -1 } } }, ok)).toThrow(
      /config.fairlane.cost: .*GET \/a/,
    );
  });

  test.each([
    [() => 'acme', "identify's result"],
    [async () => ({ cost: Number.NaN }), "identify's cost"],
    [() => ({ client: {} }), "identify's client"],
    [() => Promise.reject(), 'identify failed'],
  ])('an identify that goes wrong reaches the error handler: %#', async (identify, message) => {
    const app = (await appWith({ identify })).get('/', ok);
    expect((await app.inject('/')).json()).toMatchObject({
      statusCode: 500,
      message: expect.stringContaining(message),
    });
  });

  test("an unknown class is default, and it and the gateway's keys are warned of", async () => {
    const app = await appWith({ costHeader: 'x-cost', identify: () => ({ class: 'gold' }) });
    expect(await statuses(app.get('/', ok), '/')).toEqual([200]);
    expect(app.logs.filter(({ level }) => level === 40).map(({ msg }) => msg)).toEqual([
      'these policy keys have no effect in an application: costHeader',
      'unknown class, treated as default',
    ]);
  });
});
