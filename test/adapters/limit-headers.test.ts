import http from 'node:http';
import express from 'express';
import { describe, expect, test } from 'vitest';
import { middleware } from '../../src/adapters/middleware/index.js';
import { FRONTS } from '../support/fronts.js';
import { eventually, holding, listen, send } from '../support/http.js';

const ok = (_request, response) => response.end('ok');
const fieldsOf = ({ headers }) => [headers['ratelimit-policy'], headers.ratelimit];
const limits = [{ name: 'own', rate: '10/h' }];
const OWN = ['"own";q=10;w=3600', '"own";r=9;t=360'];

describe.each(Object.entries(FRONTS))('%s', (_name, start) => {
  test.each([
    [{ limits: [{ rate: '2/h', dryRun: true }] }, [undefined, undefined]],
    [{ limits, dryRun: true }, [undefined, undefined]],
    [{ limits: [{ rate: '2/min', dryRun: true }, ...limits] }, OWN],
  ])('a dry run is not shown: %j', async (policy, expected) => {
    expect(fieldsOf(await send((await start(ok, policy)).url))).toEqual(expected);
  });

  test.each([
    [{ capacity: { concurrency: 1 } }, 'too busy'],
    [{ capacity: { rate: '1/h' } }, 'too busy'],
    [{ classes: { default: { capacity: { concurrency: 1 } } } }, 'too busy'],
    [{ perClient: { concurrency: 1 }, client: { key: 'ip' } }, 'You have reached the limit'],
  ])('without a queue, under %j, a visitor reads "%s"', async (policy, words) => {
    const front = await start(holding().handler, {
      queue: { depth: 0 },
      client: { key: 'header:x-id' },
      ...policy,
    });
    send(front.url, { headers: { 'x-id': 'other' } }).catch(() => {});
    await eventually(() => expect(front.stats().running).toBe(1));
    const { status, text } = await send(front.url, { headers: { 'x-id': 'new', accept: 'text/html' } });
    expect([status, text]).toEqual([429, expect.stringContaining(words)]);
  });
});

test('limits in tokens and bytes say so, and one on requests has the default unit', async () => {
  const { url } = await FRONTS.gateway(ok, {
    tokens: true,
    limits: [...limits, { name: 'calls', rate: '5/h', count: 'requests' }, { name: 'size', rate: '1kB/h' }],
  });
  expect((await send(url)).headers['ratelimit-policy']).toBe(
    '"own";q=10;w=3600;qu="tokens", "calls";q=5;w=3600, "size";q=1000;w=3600;qu="content-bytes"',
  );
});

test.each([
  [
    ['100;w=60', 'limit=100, remaining=50, reset=5'],
    ['"upstream";q=100;w=60, ', '"upstream";r=50;t=5, '],
  ],
  [
    ['"a,b"; q=9; w=1; pk=:YQ==:', '"a,b"; r=1; t=1'],
    ['"a,b"; q=9; w=1; pk=:YQ==:, ', '"a,b"; r=1; t=1, '],
  ],
  [
    ['100 a minute', ''],
    ['', ''],
  ],
])("a backend's own fields %j make one valid list with ours", async ([policy, state], before) => {
  const set = (response) => response.setHeader('RateLimit-Policy', policy).setHeader('RateLimit', state);
  const gateway = await FRONTS.gateway((_request, response) => set(response).end(), { limits });
  const app = express().use(
    (_request, response, next) => set(response) && next(),
    middleware({ limits }),
    ok,
  );
  for (const url of [gateway.url, await listen(http.createServer(app))])
    expect(fieldsOf(await send(url))).toEqual(OWN.map((own, index) => before[index] + own));
});
