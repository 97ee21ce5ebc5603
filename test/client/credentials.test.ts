import { expect, it, vi } from 'vitest';
import { createFetch } from '../../src/client/index.js';
import { A, advance, after, reply, virtual } from './harness.js';

const as = (token) => ({ headers: { authorization: token } });

it.each([
  [{}, 429, [0, 5000, 5100]],
  [{ credential: 'Authorization' }, 429, [0, 100, 5000]],
  [{ credential: (headers) => headers.get('authorization') }, 429, [0, 100, 5000]],
  [{ credential: 'authorization' }, 503, [0, 5000, 5100]],
])("with %j, after one token's %i, starts at %j", async (options, status, times) => {
  const { fetch, starts } = virtual({ gap: 100, ...options }, (n) =>
    n === 0 ? reply(status, { 'retry-after': '5' }) : undefined,
  );
  const calls = Promise.all([fetch(A, as('a')), fetch(A, as('b'))]);
  await advance(6000);
  expect((await calls).map(({ status }) => status)).toEqual([200, 200]);
  expect(starts).toEqual(times);
});

it("credentials share the host's concurrency by turns, and are forgotten", async () => {
  const options = { gap: 0, concurrency: 1, credential: (_, url) => url.pathname };
  const { fetch, starts, urls } = virtual(options, () => after(100));
  for (const key of 'aaaabb') fetch(A + key);
  await advance(1000);
  expect(urls.map((url) => url.at(-1)).join('')).toBe('aababa');
  expect(starts).toEqual([0, 100, 200, 300, 400, 500]);
  await advance(60_000);
  expect(vi.getTimerCount()).toBe(0);
});

it('refuses a credential in place of its header, without showing it', () => {
  expect(() => createFetch({ credential: 'Bearer hunter2' })).toThrow(/^credential: expected(?!.*hunter)/);
});
