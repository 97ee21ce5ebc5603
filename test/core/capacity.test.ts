import { describe, expect, it } from 'vitest';
import { createScheduler, ManualClock } from '../../src/index.js';
import { deviation, running, setup, startTimes } from './harness.js';

describe('buckets', () => {
  it.each([
    ['a tenth of a second in capacity', { capacity: { rate: '20/s' } }, [0, 0, 50, 100]],
    ['at least 1', { capacity: { rate: '2/s' } }, [0, 500, 1000, 1500]],
    ['1 in perClient', { perClient: { rate: '20/s' } }, [0, 50, 100, 150]],
    ['what is given', { perClient: { rate: '20/s', burst: 3 } }, [0, 0, 0, 50]],
  ])('have a burst of %s', async (_, policy, times) => {
    const { clock, sendMany } = setup(policy);
    const records = sendMany(4, 'a');
    await clock.advance(2000);
    expect(startTimes(records)).toEqual(times);
  });

  it('let a cost above the burst go when full, and are left in debt', async () => {
    const { clock, send } = setup({ capacity: { rate: '10/s', burst: 5 } });
    const records = [2, 25, 1].map((cost) => send('a', { cost }));
    await clock.advance(5000);
    expect(startTimes(records)).toEqual([0, 200, 2300]);
  });

  it('save tokens for a costly request, past a flood of cheap ones', async () => {
    const { clock, send, flood } = setup({ capacity: { rate: '10/s', burst: 5 } });
    flood('cheap', {}, 5);
    await clock.advance(1000);
    const costly = send('costly', { cost: 25 });
    await clock.advance(5000);
    expect(costly.startedAt).toBe(1500);
  });

  describe.each([
    ['capacity', { capacity: { rate: '1/s', burst: 4 } }],
    ['perClient', { perClient: { rate: '1/s', burst: 4 } }],
    ['a class', { classes: { default: { capacity: { rate: '1/s', burst: 4 } } } }],
    ['capacity under fairness: time', { fairness: 'time', capacity: { rate: '1/s', burst: 4 } }],
  ])('of %s', (_, policy) => {
    it.each([
      [undefined, 1000],
      [7, 4000],
      [1, 10],
    ])('settle an estimate of 4 at a true cost of %s', async (trueCost, next) => {
      const { clock, send } = setup(policy);
      send('a', { cost: 4, trueCost });
      const record = send('a');
      await clock.advance(5000);
      expect(record.startedAt).toBe(next);
    });
  });
});

describe('caps', () => {
  it.each([
    ['perClient.rate', { perClient: { rate: '10/s' } }, 100],
    ['perClient.concurrency', { perClient: { concurrency: 1 } }, 1000],
    ['capacity.rate', { capacity: { rate: '10/s' } }, 100],
    ['capacity.concurrency', { capacity: { concurrency: 1 } }, 1000],
  ])('hold a class to its %s, and give the rest to others', async (_, capped, due) => {
    const { flood, measure } = setup({
      capacity: { concurrency: 4 },
      classes: { capped: { weight: 9, ...capped } },
    });
    flood('capped', { class: 'capped' });
    flood('other');
    const served = await measure(10_000);
    expect(deviation(served('capped'), due)).toBeLessThan(0.02);
    expect(served('capped') + served('other')).toBeGreaterThanOrEqual(4000);
  });

  it('let a paced client hold up nobody in its own class', async () => {
    const { clock, send, sendMany } = setup({ perClient: { rate: '1/s' } });
    const records = [...sendMany(2, 'a'), send('b')];
    await clock.advance(1000);
    expect(startTimes(records)).toEqual([0, 1000, 0]);
  });

  it('count an inherited perClient over all classes, and an overridden one apart', () => {
    const classes = { heir: {}, own: { perClient: { concurrency: 3 } } };
    const { sendMany } = setup({ perClient: { concurrency: 2 }, classes });
    const counts = ['default', 'heir', 'own'].map((name) => running(sendMany(5, 'a', { class: name })));
    expect(counts).toEqual([2, 0, 3]);
  });

  it('override perClient field by field', async () => {
    const classes = { default: { perClient: { burst: 2 } } };
    const { clock, sendMany } = setup({ perClient: { rate: '1/s', concurrency: 1 }, classes });
    const records = sendMany(3, 'a');
    await clock.advance(1000);
    expect(startTimes(records)).toEqual([0, 10, 1000]);
  });
});

it("a client's pace of hundreds a second is kept though timers are late", async () => {
  const clock = new ManualClock();
  const late = { now: () => clock.now(), setTimer: (callback, ms) => clock.setTimer(callback, ms + 1.5) };
  const policy = { perClient: { rate: '500/s' }, queue: { depth: Infinity } };
  const scheduler = createScheduler(policy, { clock: late });
  let started = 0;
  for (let sent = 0; sent < 1000; sent++) scheduler.run({ client: 'a' }, () => started++);
  await clock.advance(1000);
  expect(started).toBeGreaterThan(495);
  expect(started).toBeLessThanOrEqual(505);
});
