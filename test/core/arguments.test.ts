import { expect, it } from 'vitest';
import { createScheduler, ManualClock, PolicyError } from '../../src/index.js';

it.each([
  [undefined, TypeError, 'request: expected { client, '],
  [{ client: 7 }, TypeError, 'client: expected a string, got 7'],
  [{ client: 'a', class: 'gold' }, RangeError, 'class: expected one of default, got "gold"'],
  [{ client: 'a', class: 'constructor' }, RangeError, 'class: expected'],
  [{ client: 'a', cost: '1' }, TypeError, 'cost: expected'],
  [{ client: 'a', cost: -1 }, RangeError, 'cost: expected'],
  [{ client: 'a', cost: Number.NaN }, RangeError, 'cost: expected'],
  [{ client: 'a', cost: Infinity }, RangeError, 'cost: expected'],
  [{ client: 'a', signal: {} }, TypeError, 'signal: expected an AbortSignal'],
])('rejects the request %o and remembers nothing', async (request, type, message) => {
  const scheduler = createScheduler();
  for (const call of [() => scheduler.acquire(request), () => scheduler.run(request, () => 1)]) {
    await expect(call()).rejects.toThrow(type);
    await expect(call()).rejects.toThrow(message);
  }
  expect(scheduler.stats()).toMatchObject({ clients: 0, running: 0 });
});

it('rejects a task that is not a function', async () => {
  await expect(createScheduler().run({ client: 'a' }, Promise.resolve())).rejects.toThrow(
    'task: expected a function',
  );
});

it.each([[5000], ['5s'], [null], [{ timeOut: 5 }], [{ timeout: -1 }], [{ timeout: 'soon' }]])(
  'rejects close(%o) and stays open',
  async (options) => {
    const scheduler = createScheduler();
    await expect(scheduler.close(options)).rejects.toThrow(/^(options|timeout): (expected|unknown field)/);
    expect(await scheduler.run({ client: 'a' }, () => 7)).toBe(7);
  },
);

it.each([[null], [{ clok: new ManualClock() }], [{ clock: Date }]])(
  'throws for the options %o',
  (options) => {
    expect(() => createScheduler({}, options)).toThrow(/^(options|clock): (expected|unknown field)/);
  },
);

it('throws a PolicyError for a bad policy', () => {
  expect(() => createScheduler({ classes: { paid: { weight: 0 } } })).toThrow(PolicyError);
});
