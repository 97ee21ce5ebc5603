import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { createScheduler, ManualClock } from '../../src/index.js';
import { systemClock } from '../../src/util/clock.js';

const DAY = 86_400_000;

describe('the system clock', () => {
  // The fake setTimeout, like the real one, turns a delay that is too long into 1 ms and drops fractions.
  beforeEach(() => vi.useFakeTimers());
  afterEach(() => vi.useRealTimers());

  it.each([0.4, 10.6, 30 * DAY])('fires a timer of %d ms once, and not early', (ms) => {
    const fired = vi.fn();
    systemClock.setTimer(fired, ms);
    vi.advanceTimersByTime(Math.ceil(ms) - 1);
    expect(fired).not.toHaveBeenCalled();
    vi.advanceTimersByTime(1);
    expect(fired).toHaveBeenCalledOnce();
    expect(vi.getTimerCount()).toBe(0);
  });

  it('sleeps again if it is woken early', () => {
    const fired = vi.fn();
    systemClock.setTimer(fired, 10);
    const early = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 9.5);
    vi.advanceTimersByTime(10);
    early.mockRestore();
    expect(fired).not.toHaveBeenCalled();
    vi.advanceTimersByTime(1);
    expect(fired).toHaveBeenCalledOnce();
  });

  it('cancels a long timer in its second stretch', () => {
    const cancel = systemClock.setTimer(() => {}, 30 * DAY);
    vi.advanceTimersByTime(29 * DAY);
    cancel();
    expect(vi.getTimerCount()).toBe(0);
  });

  it('makes a maxWait and a window of 30 days last 30 days', async () => {
    const scheduler = createScheduler({
      capacity: { concurrency: 1 },
      queue: { maxWait: '30d' },
      limits: ['1/30d'],
    });
    await scheduler.acquire({ client: 'a' });
    const waiter = scheduler.acquire({ client: 'b' }).catch((error) => error);
    vi.advanceTimersByTime(30 * DAY - 1);
    expect(scheduler.stats().queued).toBe(1);
    await expect(scheduler.acquire({ client: 'a' })).rejects.toMatchObject({ retryAfterMs: 1 });
    vi.advanceTimersByTime(1);
    expect(await waiter).toMatchObject({ reason: 'overloaded' });
  });

  it('ignores the date going back a day', async () => {
    const scheduler = createScheduler({ limits: ['1/min'] });
    await scheduler.acquire({ client: 'a' });
    vi.setSystemTime(Date.now() - DAY);
    await expect(scheduler.acquire({ client: 'a' })).rejects.toMatchObject({ retryAfterMs: 60_000 });
  });
});

it('keeps a process alive while work waits for tokens, and no longer', async () => {
  const script = `
    import { createScheduler } from '${new URL('../../src/index.ts', import.meta.url)}';
    const scheduler = createScheduler({ capacity: { rate: '10/s' }, queue: { maxWait: '1h' }, limits: ['9/h'] });
    for (const n of [1, 2, 3]) scheduler.run({ client: 'a' }, () => process.stdout.write(String(n)));`;
  const args = ['--import', 'tsx', '--input-type=module', '--eval', script];
  expect((await promisify(execFile)(process.execPath, args, { timeout: 25_000 })).stdout).toBe('123');
});

describe('ManualClock', () => {
  it('fires timers by time, then in the order set, and not those cancelled', () => {
    const clock = new ManualClock();
    const log = [];
    const set = (name, ms) => clock.setTimer(() => log.push(`${name}@${clock.now()}`), ms);
    const [cancel] = [set('a', 1), set('b', 20), set('c', 5), set('d', 5), set('e', 31)];
    cancel();
    clock.advanceSync(30);
    expect([log, clock.now(), clock.pending]).toEqual([['c@5', 'd@5', 'b@20'], 30, 1]);
  });

  it('lets promises settle between timers', async () => {
    const clock = new ManualClock();
    const woke = clock
      .sleep(10)
      .then(() => clock.sleep(10))
      .then(() => clock.now());
    await clock.advance(50);
    expect(await woke).toBe(20);
  });

  it.each([Number.NaN, undefined, '5'])('refuses %o as a time', async (ms) => {
    const clock = new ManualClock();
    await expect(clock.advance(ms)).rejects.toThrow('ms: expected');
    expect(() => clock.setTimer(() => {}, ms)).toThrow('ms: expected');
  });
});
