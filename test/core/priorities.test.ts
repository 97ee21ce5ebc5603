import { describe, expect, it } from 'vitest';
import { deviation, reasons, setup, startTimes } from './harness.js';

const policyWith = (fields = {}) => ({
  capacity: { concurrency: 1 },
  queue: { maxWait: Infinity },
  classes: { high: { priority: 1 }, low: { priority: -1, weight: 100 } },
  ...fields,
});

describe('priorityFloor', () => {
  it.each([
    [undefined, [360, 36, 4]],
    [0, [400, 0, 0]],
    [0.5, [200, 100, 100]],
  ])(
    'of %s gives each lower priority that part of what is left, whatever the weights',
    async (priorityFloor, turns) => {
      const { flood, measure } = setup(policyWith({ priorityFloor }));
      const classes = ['high', 'default', 'low'];
      for (const name of classes) flood(name, { class: name }, 3);
      const served = await measure(3995);
      for (const [index, name] of classes.entries())
        expect(Math.abs(served(name) - turns[index])).toBeLessThanOrEqual(1);
    },
  );

  it('lets a dear request of a lower priority go only once it has earned its whole turn', async () => {
    const { send, flood, clock } = setup(policyWith());
    flood('urgent', { class: 'high' }, 3);
    const dear = send('batch', { class: 'low', cost: 5 });
    await clock.advance(1000);
    // One request was running when it came, and 45 more earn it a cost of 5.
    expect(dear.startedAt).toBe(460);
  });
});

it('gives a higher priority the next slot, however long the lower one has been alone', async () => {
  const { sendMany, flood, clock } = setup(policyWith());
  flood('batch', { class: 'low' });
  await clock.advance(1005);
  const urgent = sendMany(3, 'urgent', { class: 'high' });
  await clock.advance(100);
  expect(startTimes(urgent)).toEqual([1010, 1020, 1030]);
});

it('lets a higher priority that its own cap holds hold nobody else', async () => {
  const classes = { high: { priority: 1, capacity: { rate: '10/s', burst: 1 } } };
  const { flood, measure } = setup(policyWith({ classes, priorityFloor: 0 }));
  flood('urgent', { class: 'high' }, 3);
  flood('other', {}, 3);
  const served = await measure(2000);
  expect(deviation(served('other'), 180)).toBeLessThan(0.02);
});

it('drops the lowest priority from a full queue, though it has the least waiting', async () => {
  const { send, sendMany, clock } = setup(policyWith({ queue: { total: 4 } }));
  const urgent = sendMany(4, 'urgent', { class: 'high' });
  const batch = send('batch', { class: 'low' });
  urgent.push(send('urgent', { class: 'high' }));
  await clock.advance(100);
  expect(reasons([batch, ...urgent])).toEqual(['overloaded', ...urgent.map(() => undefined)]);
});

it('applies an update of priorities to those that wait', async () => {
  const { scheduler, flood, measure } = setup(policyWith({ priorityFloor: 0 }));
  for (const name of ['high', 'low']) flood(name, { class: name }, 3);
  expect((await measure(505))('low')).toBe(0);
  scheduler.update(policyWith({ priorityFloor: 0, classes: { high: {}, low: { priority: 2 } } }));
  const served = await measure(500);
  expect([served('high'), served('low')]).toEqual([0, 50]);
});
