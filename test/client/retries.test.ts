import { getEventListeners } from 'node:events';
import { describe, expect, it, vi } from 'vitest';
import { A, advance, after, fault, reply, virtual } from './harness.js';

const refusal = (seconds, status = 429) => reply(status, { 'retry-after': String(seconds) });

describe('giving up', () => {
  it.each([
    [{ retries: 2 }, [0, 2000, 4000]],
    [{ retries: 0 }, [0]],
    [{ maxWait: '1s' }, [0]],
    [{ maxWait: '2s' }, [0, 2000]],
    [{ maxWait: '5s', retries: 'unlimited' }, [0, 2000, 4000]],
  ])('with %j returns the last response at once, and cancels the others', async (options, times) => {
    const responses = [];
    const { fetch, starts } = virtual(options, (n) => (responses[n] = refusal(2)));
    const call = fetch(A);
    await advance(times.at(-1));
    expect(await call).toBe(responses.at(-1));
    expect(starts).toEqual(times);
    expect(responses.map(({ bodyUsed }) => bodyUsed)).toEqual(times.map((_, n) => n < times.length - 1));
    expect(await (await call).text()).toBe('body of 429');
  });

  it("happens when another call's refusal lengthens the pause", async () => {
    const { many } = virtual({ gap: 0 }, (n) => (n === 0 ? refusal(5) : after(100, refusal(3600))));
    const calls = many(2);
    await advance(100);
    expect(await (await calls)[0].text()).toBe('body of 429');
  });

  it('happens when no slot comes free in time', async () => {
    const { fetch } = virtual({ gap: 0, maxWait: '5s' }, (n) =>
      n === 0 ? reply(429, { 'retry-after': '1', ratelimit: 'a;r=0' }) : after(60_000),
    );
    const call = fetch(A);
    fetch(A);
    await advance(5000);
    expect((await call).status).toBe(429);
  });

  it.each([
    [{ retries: 2 }, 3],
    [{ maxWait: 100 }, 1],
  ])('with %j throws the last network error', async (options, sent) => {
    const { fetch, starts } = virtual(options, () => fault('ECONNRESET'));
    const call = fetch(A).catch((error) => error);
    await advance(10_000);
    expect((await call).cause.code).toBe('ECONNRESET');
    expect(starts).toHaveLength(sent);
  });
});

it.each([
  ['POST', 429, 2],
  ['POST', 503, 1],
  ['PATCH', 503, 1],
  ['PUT', 503, 2],
  ['GET', 500, 1],
  ['POST', 'ECONNRESET', 1],
  ['delete', 'ECONNRESET', 2],
  ['GET', 'CERT_HAS_EXPIRED', 1],
])('sends a %s that meets %s %i times', async (method, outcome, sent) => {
  const first = () => (typeof outcome === 'number' ? reply(outcome) : fault(outcome));
  const { fetch, starts } = virtual({}, (n) => (n === 0 ? first() : undefined));
  fetch(A, { method }).catch(() => {});
  await advance(10_000);
  expect(starts).toHaveLength(sent);
});

const DATED = { date: new Date(1.8e12).toUTCString(), 'x-ratelimit-remaining': '0' };

it.each([
  [{ 'retry-after': '5' }, [0, 5000, 5500]],
  [{ ...DATED, 'x-ratelimit-reset': '1800000005' }, [0, 5000, 5500]],
  [{ ...DATED, 'x-ratelimit-reset': '5' }, [0, 5000, 5500]],
  [{ ...DATED, 'x-ratelimit-reset': '1800000005000' }, [0, 500]],
  [{ ...DATED, 'x-ratelimit-reset': '5', 'x-ratelimit-remaining': '9' }, [0, 500]],
  [{}, [0, 500]],
])('after a 403 with %j, a POST and the next call start at %j', async (headers, times) => {
  const { fetch, starts } = virtual({}, (n) => (n === 0 ? reply(403, headers) : undefined));
  fetch(A, { method: 'POST' });
  fetch(A);
  await advance(10_000);
  expect(starts).toEqual(times);
});

describe.each([
  ['init.signal', (fetch, signal) => fetch(A, { signal })],
  ['Request.signal', (fetch, signal) => fetch(new Request(A, { signal }))],
])('%s', (_, call) => {
  it('aborts before anything is sent', async () => {
    const { fetch, starts } = virtual({});
    await expect(call(fetch, AbortSignal.abort('stop'))).rejects.toBe('stop');
    expect(starts).toEqual([]);
  });

  it.each([
    ['the gap', () => undefined],
    ['a pause', () => refusal(30)],
    ['a backoff', () => fault('ECONNRESET')],
  ])('aborts during %s, and nothing more is sent', async (_, answer) => {
    const { fetch, starts } = virtual({}, answer);
    const controller = new AbortController();
    const calls = Promise.allSettled([1, 2, 3].map(() => call(fetch, controller.signal)));
    await advance(100);
    controller.abort('stop');
    const reasons = (await calls).map(({ reason }) => reason);
    expect(reasons).toEqual([_ === 'the gap' ? undefined : 'stop', 'stop', 'stop']);
    // Only the timer that forgets the host.
    expect(vi.getTimerCount()).toBe(1);
    await advance(60_000);
    expect(starts).toEqual([0]);
  });
});

it('leaves no listener on a signal', async () => {
  const { fetch } = virtual({}, (n) => [() => refusal(1), () => fault('EPIPE')][n]?.());
  const { signal } = new AbortController();
  const call = fetch(A, { signal });
  await advance(10_000);
  expect((await call).status).toBe(200);
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});
