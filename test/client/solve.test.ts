import { scryptSync } from 'node:crypto';
import http from 'node:http';
import { expect, it, onTestFinished, vi } from 'vitest';
import { createFetch } from '../../src/client/index.js';
import { BASE_RANGE, SCRYPT } from '../../src/http/challenge/protocol.js';
import { MOST_DIFFICULTY } from '../../src/http/challenge/puzzles.js';
import { systemClock } from '../../src/util/clock.js';
import { eventually, gatewayFor, listen } from '../support/http.js';

const [PUZZLE, PASS] = ['/.fairlane/puzzle', '/.fairlane/pass'];
const KEY = scryptSync('2', 'salt', 32, SCRYPT).toString('hex');
const EASY = { token: 'token', salt: 'salt', target: KEY.slice(0, 32), range: 4, scrypt: SCRYPT };
const solving = (options = {}) => createFetch({ solve: true, gap: 0, retries: 1, ...options });

/** A server that refuses whoever has no pass. `routes` replaces its answers, and `seen` has the paths asked for. */
async function challenger({ challenge = PUZZLE, puzzle = EASY, routes = {} } = {}) {
  const seen = [];
  const server = http.createServer(({ url, headers }, response) => {
    seen.push(url);
    if (routes[url]) return routes[url](response);
    if (url === PUZZLE) return response.end(JSON.stringify(puzzle));
    if (url === PASS && headers['fairlane-answer'] === `token ${KEY.slice(32)}`)
      return response.writeHead(204, { 'set-cookie': ['other=1', 'fairlane-pass=good; Path=/'] }).end();
    if (headers.cookie?.includes('fairlane-pass=good')) return response.end(headers.cookie);
    refuse(response).end(JSON.stringify({ challenge }));
  });
  return { url: await listen(server), seen };
}

const refuse = (response) =>
  response.writeHead(429, { 'content-type': 'application/problem+json', 'retry-after': '0' });

it("earns a pass from a gateway's refusal, which the gateway honours", async () => {
  const held = [];
  const gateway = await gatewayFor(
    (request, response) =>
      request.url === '/hold' ? held.push(response) : response.end(request.headers.cookie),
    {
      challenge: true,
      capacity: { concurrency: 1 },
      queue: { maxWait: '50ms' },
      client: { key: 'header:x-key' },
    },
  );
  const holder = fetch(`${gateway.url}/hold`, { headers: { 'x-key': 'holder' } });
  await eventually(() => expect(held).toHaveLength(1));
  const polite = solving({ retries: 0 });
  const refusal = await polite(gateway.url, { headers: { 'x-key': 'new' } });
  expect(await refusal.json()).toMatchObject({ challenge: PUZZLE });
  held[0].end();
  await holder;
  expect((await polite(gateway.url + PASS)).status).toBe(204);
  expect((await fetch(gateway.url + PASS)).status).toBe(403);
});

it('solves once for concurrent calls, and adds the pass to their own cookies', async () => {
  const { url, seen } = await challenger();
  const polite = solving();
  const call = async () => (await polite(url, { headers: { cookie: 'mine=1' } })).text();
  expect(await Promise.all(Array.from({ length: 6 }, call))).toEqual(
    Array(6).fill('mine=1; fairlane-pass=good'),
  );
  expect(seen.filter((path) => path !== '/')).toEqual([PUZZLE, PASS]);
});

it('solves nothing unless told to', async () => {
  const { url, seen } = await challenger();
  expect((await solving({ solve: undefined })(url)).status).toBe(429);
  expect(seen).toEqual(['/', '/']);
});

it('shows a pass to no other origin, even after a redirect', async () => {
  const other = await listen(
    http.createServer(({ headers }, response) => response.end(headers.cookie ?? 'none')),
  );
  const away = (response) => response.writeHead(302, { location: other }).end();
  const { url } = await challenger({ routes: { '/away': away } });
  const polite = solving();
  expect((await polite(url)).status).toBe(200);
  for (const target of [other, `${url}/away`]) expect(await (await polite(target)).text()).toBe('none');
});

it('fetches no puzzle from another origin or another route', async () => {
  const other = await challenger();
  for (const challenge of [other.url + PUZZLE, other.url.slice('http:'.length) + PUZZLE, '/delete', 7]) {
    const { url, seen } = await challenger({ challenge });
    expect(await (await solving()(url)).json()).toEqual({ challenge });
    expect(seen).toEqual(['/', '/']);
  }
  const moved = (response) => response.writeHead(307, { location: other.url + PUZZLE }).end();
  expect((await solving()((await challenger({ routes: { [PUZZLE]: moved } })).url)).status).toBe(429);
  expect(other.seen).toEqual([]);
});

it.each([
  ["fairlane's hardest", { range: BASE_RANGE * MOST_DIFFICULTY }, 200],
  ['too many guesses', { range: 8193 }, 429],
  ['too much memory', { scrypt: { ...SCRYPT, N: 2 ** 14 } }, 429],
  ["a cost of 0, which means Node's default", { scrypt: { ...SCRYPT, N: 0 } }, 429],
  ['too long a document', { padding: 'x'.repeat(9000) }, 429],
  ['no answer', { range: 2 }, 429],
])('bounds the work of a puzzle: %s', async (_name, change, status) => {
  const puzzle = { ...EASY, ...change };
  // A puzzle that would be solved if it were tried.
  puzzle.target = scryptSync('2', 'salt', 32, puzzle.scrypt).toString('hex').slice(0, 32);
  const { url, seen } = await challenger({ puzzle });
  expect((await solving()(url)).status).toBe(status);
  expect(seen.includes(PASS)).toBe(status === 200);
});

it('solves one puzzle a minute for a server that is never satisfied', async () => {
  const always = (response) => refuse(response).end(JSON.stringify({ challenge: PUZZLE }));
  const { url, seen } = await challenger({ routes: { '/': always } });
  const polite = solving({ retries: 3 });
  const solves = () => seen.filter((path) => path === PASS).length;
  await polite(url);
  await polite(url);
  expect(solves()).toBe(1);
  const now = systemClock.now.bind(systemClock);
  const later = vi.spyOn(systemClock, 'now').mockImplementation(() => now() + 60_000);
  onTestFinished(() => later.mockRestore());
  await polite(url);
  expect(solves()).toBe(2);
});

it('stops solving when the last call that waits is aborted', async () => {
  const held = [];
  const { url } = await challenger({ routes: { [PUZZLE]: (response) => held.push(response) } });
  const stop = new AbortController();
  const call = solving()(url, { signal: stop.signal });
  await eventually(() => expect(held).toHaveLength(1));
  stop.abort();
  await expect(call).rejects.toMatchObject({ name: 'AbortError' });
  await eventually(() => expect(held[0].destroyed).toBe(true));
});

it.each([
  ['a puzzle that never comes', { [PUZZLE]: () => {} }],
  ['a refusal that never ends', { '/': (response) => refuse(response).write('{') }],
])('waits no longer than maxWait for %s', async (_name, routes) => {
  const { url } = await challenger({ routes });
  expect((await solving({ maxWait: 100 })(url)).status).toBe(429);
});

it('hands over a long refusal whole', async () => {
  const long = JSON.stringify({ challenge: PUZZLE, padding: 'x'.repeat(200_000) });
  const { url, seen } = await challenger({ routes: { '/': (response) => refuse(response).end(long) } });
  expect(await (await solving()(url)).text()).toBe(long);
  expect(seen).toEqual(['/', '/']);
});
