import { describe, expect, it, vi } from 'vitest';
import { quotaOf, retryAfterMs } from '../../src/client/advice.js';
import { Gap } from '../../src/client/host.js';
import { DAY } from '../../src/policy/units.js';
import { A, advance, after, B, reply, virtual } from './harness.js';

describe('the gap', () => {
  it('is 500 ms by default, however slow the answers, and keeps the order', async () => {
    const { many, starts, urls } = virtual({}, () => after(1200));
    many(3);
    await advance(5000);
    expect(starts).toEqual([0, 500, 1000]);
    expect(urls).toEqual([`${A}0`, `${A}1`, `${A}2`]);
  });

  it('may differ by host, and holds between calls made one after another', async () => {
    const { fetch, starts } = virtual({ gap: (host) => (host === 'a.test' ? '2s' : undefined) });
    await Promise.all([fetch(A), fetch(B)]);
    fetch(A);
    fetch(B);
    await advance(5000);
    expect(starts).toEqual([0, 0, 500, 2000]);
  });

  it('does not count a stall, until the request is answered', () => {
    const gap = new Gap(500);
    gap.start(1, 0);
    gap.look(10);
    gap.look(410);
    expect(gap.endsAt).toBe(900);
    gap.answered(1, 415);
    gap.look(800);
    expect(gap.endsAt).toBe(900);
  });
});

describe('a host', () => {
  it('has at most `concurrency` in flight', async () => {
    const { many, starts } = virtual({ gap: 0, concurrency: 2 }, () => after(100));
    many(5);
    await advance(1000);
    expect(starts).toEqual([0, 0, 100, 100, 200]);
  });

  it('is forgotten when idle, but not while it is paused', async () => {
    const gap = vi.fn(() => 0);
    const { fetch, starts } = virtual({ gap, retries: 0 }, (n) =>
      n === 0 ? reply(429, { 'retry-after': '3600' }) : undefined,
    );
    await fetch(A);
    await advance(3_000_000);
    fetch(A);
    await advance(600_000);
    expect(starts).toEqual([0, 3_600_000]);
    expect(gap).toHaveBeenCalledTimes(1);
    await advance(60_000);
    expect(vi.getTimerCount()).toBe(0);
    await fetch(A);
    expect(gap).toHaveBeenCalledTimes(2);
  });

  it.each([
    [429, '3', 3000],
    [503, 'Thu, 01 Jan 1970 00:00:07 GMT', 7000],
    [429, String(40 * 86_400), 40 * DAY],
  ])('is paused as a whole, and alone, by %i with Retry-After: %s', async (status, field, ms) => {
    const { fetch, many, starts, urls } = virtual({ gap: 100, maxWait: 'unlimited' }, (n) =>
      n === 0 ? reply(status, { 'retry-after': field }) : undefined,
    );
    many(2);
    await advance(50);
    fetch(B);
    await advance(ms + 1000);
    expect(starts).toEqual([0, 50, ms, ms + 100]);
    expect(urls).toEqual([`${A}0`, B, `${A}0`, `${A}1`]);
  });

  it.each([
    [0, [0, 500, 1500, 3500]],
    [0.5, [0, 750, 2250, 5250]],
  ])('backs off with jitter %d, counts a burst once, and recovers', async (random, times) => {
    vi.spyOn(Math, 'random').mockReturnValue(random);
    const { fetch, many, starts } = virtual({ gap: 0 }, (n) => (n < 6 || n === 8 ? reply(503) : undefined));
    many(2);
    await advance(10_000);
    expect(starts).toEqual(times.flatMap((time) => [time, time]));
    fetch(A);
    await advance(10_000);
    expect(starts.slice(8)).toEqual([10_000, 10_000 + times[1]]);
  });
});

describe('RateLimit', () => {
  const says = (ms, ratelimit) => after(ms, reply(200, { ratelimit }));

  it('caps what is in flight, waits for the reset, and then sends one first', async () => {
    const fields = ['"a";r=2;t=5', '"a";r=1;t=5', '"a";r=0;t=5'];
    const { fetch, many, starts } = virtual({ gap: 0 }, (n) => says(100, fields[n] ?? '"a";r=9;t=5'));
    fetch(A).then(() => many(5));
    await advance(10_000);
    expect(starts).toEqual([0, 100, 100, 5200, 5300, 5300]);
  });

  it('is not loosened by an older answer that comes late', async () => {
    const { many, starts } = virtual({ gap: 0, concurrency: 2 }, (n) =>
      n === 0 ? says(200, 'a;a=1;w=5') : says(100, 'a;a=0;w=5'),
    );
    many(3);
    await advance(10_000);
    expect(starts).toEqual([0, 0, 5100]);
  });

  it('lapses when the host stops sending it', async () => {
    const { fetch, many, starts } = virtual({ gap: 0 }, (n) => (n ? after(100) : says(0, 'a;r=0;t=1')));
    fetch(A).then(() => many(3));
    await advance(10_000);
    expect(starts).toEqual([0, 1000, 1100, 1100]);
  });

  it.each([
    ['"a";r=5;t=2, "b";a=3;w=60', { remaining: 3, resetMs: 60_000 }],
    ['"a";r=0;t=2, "b";r=0;t=9, "c";r=1;t=99', { remaining: 0, resetMs: 9000 }],
    ['"x\\", y;r=0;t=9;";r=7; t=1;pk=:YQ==:', { remaining: 7, resetMs: 1000 }],
    ['a;r=0', { remaining: 0, resetMs: 1000 }],
    ['a;r=-1, b;r=, c;t=4, ;;', undefined],
  ])('reads %s', (ratelimit, quota) => {
    expect(quotaOf(new Headers({ ratelimit }))).toEqual(quota);
  });
});

it.each([
  ['Sun, 06 Nov 1994 08:49:37 GMT', 7000],
  ['Sunday, 06-Nov-94 08:49:37 GMT', 7000],
  ['Sun Nov  6 08:49:37 1994', 7000],
  ['Sun, 06 Nov 1994 08:00:00 GMT', 0],
  ['-5', undefined],
  ['soon', undefined],
  ['', undefined],
])("reads Retry-After: %s by the server's clock", (field, ms) => {
  expect(retryAfterMs(new Headers({ 'retry-after': field, date: 'Sun, 06 Nov 1994 08:49:30 GMT' }))).toBe(ms);
});
