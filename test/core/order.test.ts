import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from 'vitest';
import { names, setup } from './harness.js';

describe('a debt stands after tiny costs have made the rounds be numbered again', () => {
  const OWNERS = {
    client: (name) => ({ client: name }),
    group: (name, member = 0) => ({ client: `${name}${member}`, group: name }),
    'inner group': (name, member = 0) => ({ client: `${name}${member}`, group: ['org', name] }),
    class: (name, member = 0) => ({ client: `${name}${member}`, class: name }),
  };

  it.each(Object.keys(OWNERS).flatMap((owner) => [1, 40].map((times) => [owner, times])))(
    'of a %s, %i times',
    async (owner, times) => {
      const { scheduler, clock } = setup({ capacity: { concurrency: 1 }, classes: { a: {}, b: {}, c: {} } });
      const as = OWNERS[owner];
      await scheduler.run(as('a'), ({ report }) => report({ cost: 1000 }));
      for (let time = 0; time < times; time++) {
        for (const cost of [1, 1, 1e-12]) await scheduler.run({ ...as('b'), cost }, () => {});
      }
      const holder = await scheduler.acquire(as('b'));
      const order = [];
      for (const name of ['a', 'c'])
        for (let n = 0; n < 50; n++) scheduler.run(as(name, 1), () => order.push(name));
      holder.release();
      await clock.advance(0);
      expect(order.indexOf('a')).toBe(50);
    },
  );
});

const CALLS = {
  run: (scheduler, work) => scheduler.run({ client: 'a' }, work),
  acquire: async (scheduler, work) => {
    const permit = await scheduler.acquire({ client: 'a' });
    work();
    permit.release();
  },
};

describe.each(Object.keys(CALLS))('%s', (name) => {
  const call = CALLS[name];

  it.each(Object.keys(CALLS))(
    'starts before a later %s that finds a slot free in the same tick',
    async (later) => {
      const { scheduler } = setup({ capacity: { concurrency: 2 } });
      const held = await Promise.all(['x', 'y'].map((client) => scheduler.acquire({ client })));
      const order = [];
      const first = call(scheduler, () => order.push(1));
      for (const permit of held) permit.release();
      await Promise.all([first, CALLS[later](scheduler, () => order.push(2))]);
      expect(order).toEqual([1, 2]);
    },
  );

  it("does each caller's work in that caller's async context", async () => {
    const { scheduler } = setup({ capacity: { concurrency: 1 } });
    const storage = new AsyncLocalStorage();
    const holder = await storage.run('holder', () => scheduler.acquire({ client: 'x' }));
    const seen = [];
    const calls = ['a', 'b', 'c'].map((tenant) =>
      storage.run(tenant, () => call(scheduler, () => seen.push(storage.getStore()))),
    );
    storage.run('holder', () => holder.release());
    await Promise.all(calls);
    expect(seen).toEqual(['a', 'b', 'c']);
  });
});

describe('when a crowd fills the queues', () => {
  it.each([
    ['slots', { capacity: { concurrency: 1 } }, {}],
    ['a rate', { capacity: { rate: '5/s' } }, {}],
    ['slots, in a group', { capacity: { concurrency: 1 } }, { group: ['org', 'team'] }],
    ['a strict priority', { capacity: { concurrency: 1 }, priorityFloor: 0 }, { class: 'low' }],
  ])('behind %s, no refusal asks for a wait over maxWait', async (_, policy, request) => {
    const queue = { depth: 5, total: 100, maxWait: 2000 };
    const { sendMany, clock } = setup({ ...policy, queue, classes: { low: { priority: -1 } } });
    const records = names(40, 'c').flatMap((client, n) =>
      sendMany(8, client, { work: 500, ...(n % 2 ? request : {}) }),
    );
    await clock.advance(3000);
    const waits = records.flatMap(({ error }) => error?.retryAfterMs ?? []);
    expect(waits.length).toBeGreaterThan(300);
    expect(Math.max(...waits)).toBeLessThanOrEqual(2000);
    expect(Math.max(...waits)).toBeGreaterThan(1800);
  });

  it('the wait is longer only if a bucket needs longer for that one request', async () => {
    const { sendMany, clock } = setup({ perClient: { rate: '1/min' }, queue: { depth: 1, maxWait: 2000 } });
    const [, , refused] = sendMany(3, 'a');
    await clock.advance(0);
    expect(refused.error.retryAfterMs).toBeGreaterThanOrEqual(60_000);
    expect(refused.error.retryAfterMs).toBeLessThanOrEqual(66_000);
  });
});
