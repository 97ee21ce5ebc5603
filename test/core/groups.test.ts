import { describe, expect, it } from 'vitest';
import { createScheduler } from '../../src/index.js';
import { deviation, names, reasons, running, setup } from './harness.js';
import { ALGORITHMS } from './limits-harness.js';

const ONE_SLOT = { capacity: { concurrency: 1 } };

describe('shares', () => {
  it('are equal for a group of six, a group of one and a client without a group', async () => {
    const { flood, measure } = setup(ONE_SLOT);
    for (const user of names(6, 'u')) flood(user, { group: 'big' }, 3);
    flood('only', { group: ['small'] }, 3);
    flood('loner', {}, 3);
    const served = await measure(3600);
    for (const user of names(6, 'u')) expect(Math.abs(served(user) - 20)).toBeLessThanOrEqual(1);
    for (const client of ['only', 'loner']) expect(Math.abs(served(client) - 120)).toBeLessThanOrEqual(2);
  });

  it('count each outermost group once under weightPer: client', async () => {
    const { flood, measure } = setup({ ...ONE_SLOT, classes: { paid: { weight: 2, weightPer: 'client' } } });
    for (const user of names(4, 'u')) flood(user, { class: 'paid', group: ['big', user] }, 3);
    flood('only', { class: 'paid', group: 'small' }, 3);
    flood('free', {}, 3);
    const served = await measure(5000);
    expect(deviation(served('free'), 100)).toBeLessThan(0.05);
    expect(deviation(served('only'), 200)).toBeLessThan(0.05);
    expect(deviation(served('u0'), 50)).toBeLessThan(0.05);
  });

  it('follow groups in acquire too, and a group is not the client of the same name', async () => {
    const { scheduler, clock } = setup(ONE_SLOT);
    const first = await scheduler.acquire({ client: 'holder' });
    const order = [];
    const requests = [...names(4, 'u').map((client) => ({ client, group: 'acme' })), { client: 'acme' }];
    for (const request of requests) {
      scheduler.acquire(request).then((permit) => {
        order.push(request.client);
        permit.release();
      });
    }
    first.release();
    await clock.advance(0);
    expect(order).toEqual(['u0', 'acme', 'u1', 'u2', 'u3']);
  });
});

it.each([
  [7, TypeError, 'group: expected a string or a list of strings, got 7'],
  [null, TypeError, 'group: expected a string or a list of strings'],
  [['a', undefined], TypeError, 'group[1]: expected a string; leave out a level that is absent'],
  [[['a']], TypeError, 'group[0]: expected a string'],
  [names(5, 'g'), RangeError, 'group: expected at most 4 levels, got 5'],
])('rejects the group %j and remembers nothing', async (group, type, message) => {
  const scheduler = createScheduler();
  const request = { client: 'a', group };
  for (const call of [() => scheduler.acquire(request), () => scheduler.run(request, () => 1)]) {
    await expect(call()).rejects.toThrow(type);
    await expect(call()).rejects.toThrow(message);
  }
  expect(scheduler.stats().clients).toBe(0);
});

it("counts a client's depth, caps and limits over all its groups", () => {
  const sendFive = (policy) => {
    const { send, clock } = setup(policy);
    const records = names(5, 'g').map((group) => send('a', { group }));
    return clock.advance(0).then(() => [running(records), reasons(records).filter(Boolean)]);
  };
  return Promise.all([
    expect(sendFive({ ...ONE_SLOT, queue: { depth: 3 } })).resolves.toEqual([1, ['queue-full']]),
    expect(sendFive({ perClient: { concurrency: 2 } })).resolves.toEqual([2, []]),
    expect(sendFive({ perClient: { rate: '1/s', burst: 3 } })).resolves.toEqual([3, []]),
    expect(sendFive({ limits: ['4/h'] })).resolves.toEqual([4, ['limit']]),
  ]);
});

describe.each(ALGORITHMS)('a %s limit per: group', (algorithm) => {
  const limit = { rate: '2/h', per: 'group', algorithm };
  const acme = { group: 'acme' };

  it('is one budget for the outermost group, and one for each client without a group', async () => {
    const { refusal, clock } = setup({ limits: [limit] });
    expect(await refusal('a', { group: ['acme', 'sales'] })).toBeUndefined();
    expect(await refusal('b', { group: ['acme', 'support'] })).toBeUndefined();
    const { reason, retryAfterMs } = await refusal('c', acme);
    expect(reason).toBe('limit');
    expect(await refusal('c', { group: 'other' })).toBeUndefined();
    for (const client of ['acme', 'acme', 'a', 'a']) expect(await refusal(client)).toBeUndefined();
    expect(await refusal('a')).toMatchObject({ reason: 'limit' });
    await clock.advance(retryAfterMs - 1);
    expect(await refusal('d', acme)).toMatchObject({ reason: 'limit' });
    await clock.advance(1);
    expect(await refusal('d', acme)).toBeUndefined();
  });

  it("is not spent by a request that its client's own limit refuses", async () => {
    const { refusal } = setup({ limits: [limit, { rate: '1/h', algorithm }] });
    const refused = [];
    for (const client of ['a', 'a', 'a', 'b', 'c']) refused.push((await refusal(client, acme)) !== undefined);
    expect(refused).toEqual([false, true, true, false, true]);
  });

  it('gets back a refund, a lower true cost and a request that timed out', async () => {
    const { scheduler, send, clock } = setup({
      ...ONE_SLOT,
      queue: { maxWait: 5 },
      limits: [{ ...limit, refund: [304] }],
    });
    const permit = await scheduler.acquire({ client: 'a', ...acme });
    const late = send('b', acme);
    await clock.advance(5);
    expect(late.error.limits).toMatchObject([{ remaining: 1 }]);
    permit.release({ status: 304 });
    (await scheduler.acquire({ client: 'c', cost: 2, ...acme })).release({ cost: 1 });
    expect((await scheduler.acquire({ client: 'd', ...acme })).limits).toMatchObject([{ remaining: 0 }]);
  });

  it.each([
    ['limit', { limits: [{ ...limit, dryRun: true }] }],
    ['policy', { limits: [limit], dryRun: true }],
  ])('only counts in a dry run of the %s', async (_, policy) => {
    const { refusal, scheduler } = setup(policy);
    for (const client of names(5, 'u')) expect(await refusal(client, acme)).toBeUndefined();
    expect(scheduler.stats().classes.default.wouldRefuse).toBe(3);
  });
});

describe('one-off groups are forgotten', () => {
  const MAX = 50;

  it.each([
    ['one client', 1000, 1, 10],
    ['a new client each', 1, 1, MAX],
    ['clients that use a few in turn', 5, 1, 2 * MAX],
    ['clients that use many at once', 40, 40, 2 * MAX],
  ])('when they come from %s', (_, perClient, atOnce, bound) => {
    const { engine } = setup({ client: { max: MAX }, limits: [{ rate: '9/h', per: 'group' }] }).scheduler;
    const cls = engine.classes.default;
    for (let sent = 0; sent < 1000; sent += atOnce) {
      const client = `c${Math.floor(sent / perClient)}`;
      const tickets = names(atOnce, `g${sent}.`).map((group) =>
        engine.submit(client, cls, 1, [group, 'team']),
      );
      for (const ticket of tickets) engine.end(ticket);
      expect(cls.groupCount).toBeLessThanOrEqual(2 * bound);
      expect(engine.groups.size).toBeLessThanOrEqual(MAX);
    }
  });
});
