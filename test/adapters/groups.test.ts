import http from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FRONTS } from '../support/fronts.js';
import { holding, send } from '../support/http.js';

const client = { key: 'header:x-user', group: 'header:x-org' };
const ok = (_request, response) => response.end('ok');

describe.each(Object.entries(FRONTS))('%s', (name, start) => {
  test('gives an organisation of six flooding users what one flooding user gets, and serves their quiet colleague whole', async () => {
    const [TURNS, OPEN, QUIET_EVERY] = [400, 3, 20];
    const { held, handler } = holding();
    const { url, stats } = await start(handler, {
      client,
      capacity: { concurrency: 1 },
      queue: { maxWait: Infinity },
    });
    const agent = new http.Agent({ keepAlive: true });
    onTestFinished(() => agent.destroy());
    const ask = (org, user) => send(url, { agent, headers: { 'x-org': org, 'x-user': user } });

    let flooding = true;
    const users = [...['a', 'b', 'c', 'd', 'e', 'f'].map((user) => ['big', user]), ['small', 'x']];
    const floods = users.flatMap(([org, user]) =>
      Array.from({ length: OPEN }, async () => {
        while (flooding) await ask(org, user);
      }),
    );

    // The backend answers only once every flood's request is back in the queue, so the machine's speed does not matter.
    const quiet = [];
    for (let turn = 0; turn < TURNS; turn++) {
      if (turn % QUIET_EVERY === 0) quiet.push(ask('big', 'quiet'));
      const quietDone = held.slice(0, turn).filter(({ request }) => request.headers['x-user'] === 'quiet');
      const open = floods.length + quiet.length - quietDone.length;
      while (held.length <= turn || stats().queued + 1 < open) await nextTurn();
      expect([held.length, stats().queued + 1]).toEqual([turn + 1, open]);
      held[turn].response.end();
    }
    flooding = false;
    Promise.allSettled(floods);

    const turnsOf = (header, value) =>
      held.slice(0, TURNS).filter(({ request }) => request.headers[header] === value).length;
    expect(Math.abs(turnsOf('x-org', 'big') / turnsOf('x-org', 'small') - 1)).toBeLessThan(0.03);
    expect(turnsOf('x-user', 'quiet')).toBe(TURNS / QUIET_EVERY);
    expect(new Set((await Promise.all(quiet)).map(({ status }) => status))).toEqual(new Set([200]));
  });

  const statuses = async (url, ...requests) => {
    const seen = [];
    for (const headers of requests) seen.push((await send(url, { headers })).status);
    return seen;
  };
  const limits = [{ rate: '1/h', per: 'group' }];

  test('keeps one budget for a group, and one each for clients in none', async () => {
    const { url } = await start(ok, { client, limits });
    const requests = [
      ['a', 'acme'],
      ['b', 'acme'],
      ['c', 'other'],
      ['d', ''],
      ['e', ''],
      ['e', ''],
    ];
    const headers = requests.map(([user, org]) => ({ 'x-user': user, 'x-org': org }));
    expect(await statuses(url, ...headers)).toEqual([200, 429, 200, 200, 200, 429]);
  });

  // The gateway has no `identify`.
  if (name === 'gateway') return;

  describe("identify's group", () => {
    const identify = ({ headers }) => JSON.parse(headers['x-is']);
    const acme = { 'x-org': 'acme' };

    test.each([
      ['is a string, a number or a list', 7, ['7', 'web'], 429],
      ['skips absent levels', 'a', [null, '', 'a'], 429],
      ['wins over the policy', 'a', 'b', 200],
      ['leaves the policy to decide if it is absent', null, '', 429],
      ['is none if it is an empty list', [], [], 200],
      ['is never the key of a source', null, 'header:x-org=acme', 200],
      ['tells long names apart', `${'x'.repeat(999)}a`, `${'x'.repeat(999)}b`, 200],
      ['is an error with five levels', 'a', [1, 2, 3, 4, 5], 500],
      ['is an error if it is an object', 'a', { id: 1 }, 500],
    ])('%s', async (_title, first, second, status) => {
      const { url } = await start(ok, { client, limits, identify });
      const requests = [first, second].map((group, index) => ({
        ...acme,
        'x-is': JSON.stringify({ client: index, group }),
      }));
      expect(await statuses(url, ...requests)).toEqual([200, status]);
    });
  });
});
