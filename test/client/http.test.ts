import { getEventListeners } from 'node:events';
import http from 'node:http';
import { Readable } from 'node:stream';
import { describe, expect, it } from 'vitest';
import { createFetch } from '../../src/client/index.js';
import { echo, eventually, gatewayFor, holding, listen, readAll } from '../support/http.js';

const serve = (handler) => listen(http.createServer(handler));
const polite = (...args) => createFetch({ gap: 0 })(...args);
const redirecting = (status, location) =>
  serve((_, response) => response.writeHead(status, { location }).end());

/** Refuses its first request. `seen` has each request's type and body. */
async function refusingOnce() {
  const seen = [];
  const url = await serve(async (request, response) => {
    seen.push({ type: request.headers['content-type'], body: String(await readAll(request)) });
    response.writeHead(seen.length === 1 ? 429 : 200, { 'retry-after': '0' }).end('answer');
  });
  return { url, seen };
}

it('gets 100 calls at once through a gateway limited to 20/s, with under 10% refused', async () => {
  const { url } = await gatewayFor((_, response) => response.end('ok'), { limits: [{ rate: '20/s' }] });
  const real = globalThis.fetch;
  let sent = 0;
  globalThis.fetch = (...args) => {
    sent++;
    return real(...args);
  };
  const fetch = createFetch({ gap: 0, concurrency: 4 });
  globalThis.fetch = real;
  const texts = await Promise.all(Array.from({ length: 100 }, async () => (await fetch(url)).text()));
  expect(texts).toEqual(Array(100).fill('ok'));
  expect(sent).toBeGreaterThanOrEqual(100);
  expect(sent - 100).toBeLessThan(10);
});

it('keeps the gap at the server after a stall that caught a request on its way out', async () => {
  const arrivals = [];
  const url = await serve((_, response) => response.end(String(arrivals.push(performance.now()))));
  const fetch = createFetch({ gap: 100 });
  const calls = Promise.all([fetch(url), fetch(url), fetch(url)]);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 350);
  const resumed = performance.now();
  await calls;
  // Lower bounds from one fixed moment, which a busy machine cannot break.
  expect(arrivals[1] - resumed).toBeGreaterThan(95);
  expect(arrivals[2] - resumed).toBeGreaterThan(195);
});

describe('a body', () => {
  const post = (body) => ({ method: 'POST', body, duplex: 'half' });
  const form = () => {
    const data = new FormData();
    data.set('a', 'hello');
    return data;
  };
  const forms = [
    ['init', (url, body) => polite(url, post(body))],
    ['a Request', (url, body) => polite(new Request(url, post(body)))],
  ];

  describe.each(forms)('given in %s', (_, call) => {
    it.each([
      ['text', () => 'hello', 'text/plain;charset=UTF-8'],
      ['bytes', () => Buffer.from('hello'), undefined],
      ['a Blob', () => new Blob(['hello'], { type: 'a/b' }), 'a/b'],
      ['a query', () => new URLSearchParams('hello'), 'application/x-www-form-urlencoded;charset=UTF-8'],
    ])('is repeated if it is %s', async (_, body, type) => {
      const { url, seen } = await refusingOnce();
      expect((await call(url, body())).status).toBe(200);
      expect(seen).toEqual(Array(2).fill({ type, body: expect.stringMatching(/^hello=?$/) }));
    });

    it('is repeated with the right boundary if it is a form', async () => {
      const { url, seen } = await refusingOnce();
      await call(url, form());
      const read = new Response(seen[1].body, { headers: { 'content-type': seen[1].type } });
      expect((await read.formData()).get('a')).toBe('hello');
    });

    it.each([
      ['web', () => new Blob(['hello']).stream()],
      ['Node', () => Readable.from([Buffer.from('hello')])],
    ])('is sent once if it is a %s stream', async (_, body) => {
      const { url, seen } = await refusingOnce();
      const response = await call(url, body());
      expect([response.status, await response.text()]).toEqual([429, 'answer']);
      expect(seen).toEqual([{ body: 'hello' }]);
    });
  });
});

it('repeats a GET whose connection is dropped', async () => {
  let count = 0;
  const url = await serve((request, response) => (count++ ? response.end('ok') : request.socket.destroy()));
  expect(await (await polite(url)).text()).toBe('ok');
});

it.each(['answer', 'body'])('aborts while it waits for the %s, with no listener', async (stage) => {
  const { held, handler } = holding();
  const controller = new AbortController();
  const call = polite(await serve(handler), { signal: controller.signal });
  await eventually(() => expect(held).toHaveLength(1));
  if (stage === 'body') {
    held[0].response.write('part');
    await call;
  }
  const text = call.then((response) => response.text());
  expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
  controller.abort();
  await expect(text).rejects.toMatchObject({ name: 'AbortError' });
  await eventually(() => expect(held[0].response.destroyed).toBe(true));
});

describe('a redirect', () => {
  it.each([301, 302, 303, 307, 308])('with %i is followed as fetch follows it', async (status) => {
    const url = await redirecting(status, `${await serve(echo)}/there`);
    const outcome = async (send, method) => {
      const headers = { authorization: 'secret', cookie: 'a=1', 'x-kept': '1' };
      const response = await send(url, { method, body: 'hello', headers });
      const { rawHeaders: _, ...received } = await response.json();
      return { url: response.url, redirected: response.redirected, received };
    };
    for (const method of ['POST', 'PUT']) {
      const ours = await outcome(polite, method);
      expect(ours).toEqual(await outcome(fetch, method));
      expect(ours.received.headers).not.toHaveProperty('authorization');
    }
  });

  it('queues for its own host, and a refusal there does not repeat the POST', async () => {
    const target = await refusingOnce();
    let posts = 0;
    const url = await serve((_, response) =>
      response.writeHead(303, { location: target.url }).end(`${++posts}`),
    );
    const hosts = [];
    const gap = (host) => hosts.push(`http://${host}`);
    expect((await createFetch({ gap })(url, { method: 'POST' })).status).toBe(200);
    expect([posts, target.seen.length, hosts]).toEqual([1, 2, [url, target.url]]);
  });

  it('obeys `redirect`, and fails on a loop or another scheme', async () => {
    const loop = await redirecting(302, '/');
    expect((await polite(loop, { redirect: 'manual' })).status).toBe(302);
    await expect(polite(loop, { redirect: 'error' })).rejects.toThrow(TypeError);
    await expect(polite(loop)).rejects.toHaveProperty('cause.message', 'redirect count exceeded');
    await expect(polite(await redirecting(302, 'data:,x'))).rejects.toThrow(TypeError);
  });
});
