import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { seededRandom } from '../../src/sim/random.js';
import { blamesTheClass, ignoresGrowth, neverPauses, newestAlways } from './doubles.js';
import { atMost, Driver, failureOf, holds, int, listOf, paths, record } from './driver.js';

const MAX_WAIT = 600;
const WORK = 2;

const backends = { slots: int(1, 4), fairness: fc.constantFrom('cost', 'time'), seed: int(0, 1000) };

/** `capacity` is in requests a millisecond. */
function backend({ slots, fairness, seed }, double) {
  const queue = { depth: Infinity, total: Infinity, maxWait: MAX_WAIT };
  const driver = new Driver({ fairness, capacity: { concurrency: slots }, queue }, double);
  const random = seededRandom(`${seed}`);
  const refused = [];
  driver.onRefusal = (request) => {
    refused.push({ ...request, at: driver.clock.now() });
    request.next?.();
  };
  driver.onEnd = (request) => request.next?.();
  const send = (fields) => driver.send({ work: WORK * (0.5 + random()), ...fields });
  return {
    driver,
    refused,
    send,
    capacity: slots / WORK,
    /** Sends at random times, whatever becomes of the requests. */
    openLoop(perMs, fieldsOf) {
      const arrive = () => {
        send(fieldsOf(random));
        driver.after(-Math.log(1 - random()) / perMs, arrive);
      };
      arrive();
    },
    /** Each of `count` callers sends its next request a moment after the last was answered or refused. */
    callers(count, fieldsOf) {
      const call = (index) =>
        send({ ...fieldsOf(index), next: () => driver.after(random(), () => call(index)) });
      for (let index = 0; index < count; index++) call(index);
    },
  };
}

const wasShort = (driver) => {
  const seen = { value: false };
  driver.engine.onOverload = () => (seen.value = true);
  return seen;
};

describe('a queue that will drain', () => {
  // Waits are up to three quarters of `maxWait`.
  const cases = record({ ...backends, wait: int(100, 450), clients: int(1, 200), group: paths });
  const drains = (load, double) =>
    fc.property(cases, ({ wait, clients, group, ...sizes }) => {
      const site = backend(sizes, double);
      const count = Math.floor(wait * site.capacity);
      // Each client has as many as the next, or the one with more would wait longer than `maxWait`.
      const members = Math.min(clients, count);
      load(site, count - (count % members), (index) => ({ client: `c${index % members}`, group }));
      site.driver.run(4 * MAX_WAIT);
      // Shares are equal in time, so by chance a request may reach `maxWait`.
      atMost(
        site.refused.filter(({ at, ticket }) => at - ticket.arrivedAt < MAX_WAIT - 1e-6).length,
        0,
        'refused',
      );
    });
  const LOADS = {
    'a fixed number of callers': (site, count, fieldsOf) => site.callers(count, fieldsOf),
    'a burst': ({ send }, count, fieldsOf) =>
      Array.from({ length: count }, (_, index) => send(fieldsOf(index))),
  };

  describe.each(Object.entries(LOADS))('of %s', (_, load) => {
    it('is never refused for the target', () => holds(drains(load), 20));

    it('is refused by a rule that does not ask whether it grows', () => {
      expect(failureOf(drains(load, ignoresGrowth))).toMatch(/^refused/);
    });
  });
});

describe("one member's overload", () => {
  const cases = record({
    ...backends,
    times: fc.constantFrom(1, 2, 6),
    patience: fc.constantFrom(undefined, 100),
    // The overload is that of a client, or of a group of many.
    isCrowd: fc.boolean(),
    group: listOf(fc.constant('x'), 0, 2),
    burstAt: int(0, 1500),
  });
  const sparesSiblings = (double) =>
    fc.property(cases, ({ times, patience, isCrowd, group, burstAt, ...sizes }) => {
      const site = backend(sizes, double);
      const { driver, capacity, send } = site;
      const short = wasShort(driver);
      site.openLoop(times * capacity, (random) =>
        isCrowd
          ? { client: `noisy${Math.floor(random() * 500)}`, group: [...group, 'crowd'], patience }
          : { client: 'noisy', group, patience },
      );
      site.openLoop(capacity / 20, () => ({ client: 'light', group }));
      site.callers(Math.floor(100 * capacity), () => ({ client: 'batch', group }));
      driver.after(burstAt, () =>
        Array.from({ length: 60 * capacity }, () => send({ client: 'burst', group })),
      );
      driver.run(4 * MAX_WAIT);
      atMost(site.refused.filter(({ client }) => !client.startsWith('noisy')).length, 0, 'siblings refused');
      expect(short.value).toBe(true);
    });

  it('gets no sibling refused', () => holds(sparesSiblings(), 15));

  it('does under a rule that blames the class', () => {
    expect(failureOf(sparesSiblings(blamesTheClass))).toMatch(/^siblings refused/);
  });
});

describe('in a short class', () => {
  const cases = record({ ...backends, crowd: int(10, 60), times: fc.constantFrom(1.5, 3) });
  const sharesFairly = (double) =>
    fc.property(cases, ({ crowd, times, ...sizes }) => {
      const site = backend({ ...sizes, fairness: 'cost' }, double);
      const { driver, capacity } = site;
      const share = capacity / (crowd + 3);
      site.openLoop(times * capacity, (random) => ({ client: `noisy${Math.floor(random() * crowd)}` }));
      site.openLoop(share / 3, () => ({ client: 'light' }));
      site.openLoop(20 * share, () => ({ client: 'eager' }));
      site.callers(3, () => ({ client: 'batch' }));
      driver.run(3 * MAX_WAIT);
      const [from, refusedFrom] = [driver.started.length, site.refused.length];
      driver.run(6 * MAX_WAIT);
      fc.pre(driver.engine.classes.default.isShort);

      const count = (requests, name) => requests.filter(({ client }) => client === name).length;
      const served = (name) => count(driver.started.slice(from), name);
      // The bound of docs/internals/fairness.md. The batch is always backlogged, and the others may not get further ahead of it.
      for (const other of ['eager', 'noisy0']) atMost(served(other) - served('batch'), 19, 'drift');
      atMost(count(site.refused.slice(refusedFrom), 'light'), 0, 'light refused');
    });

  it('the drift bound holds, and a light member goes first', () => holds(sharesFairly(), 10));

  it('it does not if the newest go first whatever their credit', () => {
    expect(failureOf(sharesFairly(newestAlways))).toMatch(/^(drift|light refused)/);
  });
});

describe('a fixed number of callers whose queue was short in an outage, and who come straight back', () => {
  const recovers = (double) =>
    fc.property(record({ ...backends, wait: int(100, 400) }), ({ wait, ...sizes }) => {
      const site = backend(sizes, double);
      const { driver, capacity } = site;
      const short = wasShort(driver);
      const count = Math.floor(wait * capacity);
      driver.after(1, () => site.callers(count, () => ({ client: 'batch' })));
      // For a while the same client sends far more than can be served.
      for (let at = 0; at < MAX_WAIT; at += 1 / (2 * capacity))
        driver.after(at, () => site.send({ client: 'batch' }));
      driver.run(5 * MAX_WAIT);
      expect(short.value).toBe(true);
      atMost(site.refused.filter(({ at }) => at > 3 * MAX_WAIT).length, 0, 'still refused');
    });

  it('are soon refused no more', () => holds(recovers(), 6));

  it('are refused for ever if the refusals never pause', () => {
    expect(failureOf(recovers(neverPauses))).toMatch(/^still refused/);
  });
});
