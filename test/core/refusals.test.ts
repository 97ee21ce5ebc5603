import { describe, expect, it } from 'vitest';
import { RefusedError } from '../../src/index.js';
import { retryAfterSeconds } from '../../src/limits/refusal.js';
import { names, reasons, setup } from './harness.js';

const oneSlot = { capacity: { concurrency: 1 } };

describe('limit', () => {
  it('advises the first moment at which every limit passes, and spends none', async () => {
    const { clock, refusal } = setup({ limits: ['1/s', '2/min'] });
    await refusal('a');
    const error = await refusal('a');
    expect(error).toBeInstanceOf(RefusedError);
    expect(error).toMatchObject({ reason: 'limit', status: 429, retryAfterMs: 1000 });
    expect(error.limits).toEqual([
      { name: 'all-1s', count: 'cost', quota: 1, windowMs: 1000, remaining: 0, resetMs: 1000 },
      { name: 'all-1min', count: 'cost', quota: 2, windowMs: 60_000, remaining: 1, resetMs: 30_000 },
    ]);
    await clock.advance(1000);
    expect(await refusal('a')).toBeUndefined();
    expect(await refusal('a')).toMatchObject({ retryAfterMs: 29_000 });
    await clock.advance(28_999);
    expect(await refusal('a')).toMatchObject({ retryAfterMs: 1 });
    await clock.advance(1);
    expect(await refusal('a')).toBeUndefined();
  });

  it("applies a class's limits as well as the top-level ones, to each client", async () => {
    const { refusal } = setup({ limits: ['2/h'], classes: { bots: { limits: ['1/h'] } } });
    const errors = [];
    for (const name of ['bots', 'bots', 'default', 'default'])
      errors.push(await refusal('a', { class: name }));
    expect(errors.map((error) => error?.reason)).toEqual([undefined, 'limit', undefined, 'limit']);
    expect(await refusal('b', { class: 'bots' })).toBeUndefined();
  });

  it.each([
    ['0/s', 1],
    ['5/s', 6],
  ])('of %s advises an hour for a cost of %i', async (rate, cost) => {
    expect(await setup({ limits: [rate] }).refusal('a', { cost })).toMatchObject({ retryAfterMs: 3_600_000 });
  });
});

describe('the other reasons', () => {
  it('is queue-full past the depth, which a class may override', async () => {
    const classes = { deep: { queue: { depth: 2 } } };
    const { clock, sendMany } = setup({ ...oneSlot, queue: { depth: 1 }, classes });
    const records = [...sendMany(3, 'a'), ...sendMany(3, 'a', { class: 'deep' })];
    await clock.advance(100);
    expect(reasons(records)).toEqual([
      undefined,
      undefined,
      'queue-full',
      undefined,
      undefined,
      'queue-full',
    ]);
    expect(records[2].error.status).toBe(429);
  });

  it('is timeout at maxWait for a client with other work, and overloaded for one without', async () => {
    const { clock, send, sendMany } = setup({ ...oneSlot, queue: { maxWait: '1s' } });
    send('runs', { work: 5000 });
    const records = [send('runs'), ...sendMany(2, 'waits'), send('blameless')];
    await clock.advance(2000);
    expect(records.map(({ error, endedAt }) => [error.reason, error.status, endedAt])).toEqual([
      ...Array(3).fill(['timeout', 429, 1000]),
      ['overloaded', 503, 1000],
    ]);
  });

  it('is timeout for a lone request held by its own pace', async () => {
    const { clock, sendMany } = setup({ perClient: { rate: '1/min' } });
    const records = sendMany(2, 'a');
    await clock.advance(10_000);
    expect(reasons(records)).toEqual([undefined, 'timeout']);
  });

  it('is overloaded for a lone request dropped from a full queue.total', async () => {
    const { send, refusal } = setup({ ...oneSlot, queue: { total: 1 } });
    send('a');
    send('b');
    expect(await refusal('c')).toMatchObject({ reason: 'overloaded', status: 503 });
  });
});

describe('Retry-After', () => {
  it.each([
    [0, 1],
    [106, 1],
    [1000, 1],
    [1001, 2],
  ])('for %i ms is %i', (retryAfterMs, seconds) => {
    expect(retryAfterSeconds({ retryAfterMs })).toBe(seconds);
  });

  const queue = { depth: 20, maxWait: 'unlimited' };
  const expectNear = ({ reason, retryAfterMs }, ms) => {
    expect(reason).toBe('queue-full');
    expect(retryAfterMs).toBeGreaterThanOrEqual(ms * 0.95);
    expect(retryAfterMs).toBeLessThanOrEqual(ms * 1.15);
  };

  describe.each([
    ['capacity.rate', { capacity: { rate: '1/s' } }],
    ['perClient.rate', { perClient: { rate: '1/s' } }],
    ["a class's rate", { classes: { default: { capacity: { rate: '1/s' } } } }],
  ])('behind %s', (_, policy) => {
    it.each([
      ['the time that the queue needs to drain', 1, 20_000],
      ["longer by the bucket's debt", 41, 60_000],
    ])('is %s', async (_, cost, ms) => {
      const { send, sendMany, refusal } = setup({ ...policy, queue });
      send('a', { cost });
      sendMany(20, 'a');
      expectNear(await refusal('a'), ms);
    });
  });

  it('behind slots follows the measured time of a request', async () => {
    const { clock, send, sendMany, refusal } = setup({ ...oneSlot, queue });
    send('a', { work: 1000 });
    await clock.advance(1000);
    sendMany(21, 'a', { work: 1000 });
    expectNear(await refusal('a'), 20_000);
  });

  it('counts the others who wait, and differs between clients', async () => {
    const { sendMany, refusal } = setup({ capacity: { rate: '5/s' }, queue });
    const clients = names(5, 'c');
    for (const client of clients) sendMany(21, client);
    const errors = await Promise.all(clients.map((client) => refusal(client)));
    for (const error of errors) expectNear(error, 20_000);
    expect(new Set(errors.map(({ retryAfterMs }) => retryAfterMs)).size).toBe(5);
  });
});
