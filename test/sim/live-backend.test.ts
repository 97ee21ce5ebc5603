import { describe, expect, onTestFinished, test } from 'vitest';
import { startBackend, WORK_HEADER } from '../../src/sim/live/backend.js';
import { PreciseTimer } from '../../src/sim/live/precise-timer.js';
import { Slots } from '../../src/sim/workers.js';

describe('slots', () => {
  function setUp(slots, backlog) {
    const finished = [];
    return { finished, model: new Slots({ slots, backlog }, (item) => finished.push(item)) };
  }

  test('take as many as slots and backlog hold, and more when one has ended', () => {
    const { model } = setUp(2, 1);
    expect([...'abcd'].map((item) => model.offer(item, 10, 0))).toEqual([true, true, true, false]);
    expect(model.offer('e', 10, 9.9)).toBe(false);
    expect(model.offer('f', 10, 10)).toBe(true);
  });

  test('finish by end time, and start the backlog in order', () => {
    const { model, finished } = setUp(2, 2);
    for (const [item, work] of Object.entries({ long: 100, short: 10, first: 20, second: 1 }))
      model.offer(item, work, 0);
    model.advance(31);
    expect(finished).toEqual(['short', 'first', 'second']);
    expect(model.nextEnd).toBe(100);
  });

  test('lose no capacity to a late timer', () => {
    const { model } = setUp(1, 1);
    model.offer('a', 10, 0);
    model.offer('b', 10, 0);
    model.advance(13);
    expect(model.nextEnd).toBe(20);
  });

  test('count unfinished work, but neither waiting nor idle time', () => {
    const { model } = setUp(2, 1);
    for (const work of [10, 100, 20]) model.offer('job', work, 0);
    expect([0, 5, 50, 1000].map((now) => model.workedMs(now))).toEqual([0, 10, 80, 130]);
  });
});

test('the precise timer is never early', async () => {
  for (const ms of [0, 0.1, 0.9, 1.5, 2.49, 3.5, 10]) {
    const due = performance.now() + ms;
    await new Promise((resolve) => new PreciseTimer(resolve).set(due));
    expect(performance.now()).toBeGreaterThanOrEqual(due);
  }
});

describe('the backend', () => {
  async function setUp(slots, backlog) {
    const backend = await startBackend({ slots, backlog });
    onTestFinished(() => backend.close());
    const get = (work) =>
      fetch(backend.url, { headers: { [WORK_HEADER]: `${work}` } }).then(
        ({ status }) => status,
        () => 'dropped',
      );
    return { backend, get };
  }

  test('works for as long as the header says, one request a slot', async () => {
    const { get } = await setUp(1, 2);
    const start = performance.now();
    expect(await Promise.all([get(100), get(100), get(100)])).toEqual([200, 200, 200]);
    expect(performance.now() - start).toBeGreaterThanOrEqual(300);
  });

  test('answers 503 past its backlog, and says how busy it is', async () => {
    const { backend, get } = await setUp(2, 1);
    expect(await backend.busyOver(10)).toBe(0);
    expect(await Promise.race([1, 2, 3, 4].map(() => get(600_000)))).toBe(503);
    expect(await backend.busyOver(10)).toBeCloseTo(1);
  });

  test.each(['soon', -1, 'Infinity'])('refuses %s as work', async (work) => {
    expect(await (await setUp(1, 0)).get(work)).toBe(400);
  });
});
