import fc from 'fast-check';
import { expect, it } from 'vitest';
import { atMost, Driver, holds } from './driver.js';
import { LAST_ARRIVAL, traffic } from './traffic.js';

const DURATION = LAST_ARRIVAL + 200;

function play({ policy, updates, requests }) {
  const driver = new Driver(policy);
  for (const update of updates) driver.after(update.at, () => driver.update(update.policy));
  for (const request of requests) driver.after(request.at, () => driver.send(request));
  return driver;
}

/** The class that a request is in now: an update moves those of a removed class. */
const classOf = (request) => request.ticket.queue.cls.name;
const queueOf = (request) => `${request.client} in ${classOf(request)}`;

/** The slot caps over a request, each with how many of its slots are in use. */
function slotsOver(request, { policy, classes, running }) {
  const own = classes[classOf(request)];
  const capIn = (one) => classes[classOf(one)]?.perClient.concurrency;
  const inUse = (test) => [...running].filter(test).length;
  const sharesClientCap = (other) =>
    capIn(request) === undefined
      ? other.client === request.client && capIn(other) === undefined
      : queueOf(other) === queueOf(request);
  return [
    [running.size, policy.capacity.concurrency],
    [inUse((other) => classOf(other) === classOf(request)), own?.capacity.concurrency],
    [inUse(sharesClientCap), capIn(request) ?? policy.perClient.concurrency],
  ].map(([used, cap = Infinity]) => ({ used, cap }));
}

/** The token buckets over a request, each under a name of its own. */
const bucketsOver = (request, buckets) =>
  [
    ['all', buckets.all],
    [classOf(request), buckets.classes[classOf(request).slice(1)]],
    [request.client, buckets.client],
  ].filter(([, terms]) => terms !== undefined);

/** Counts the tokens in every bucket from what starts and ends. */
function countTokens(driver, buckets) {
  const counts = new Map();
  const tokensIn = (name, { rate, burst }) => {
    const { tokens = burst, at = 0 } = counts.get(name) ?? {};
    return Math.min(burst, tokens + (rate * (driver.clock.now() - at)) / 1000);
  };
  const spend = (request, cost) => {
    for (const [name, terms] of bucketsOver(request, buckets))
      counts.set(name, { tokens: tokensIn(name, terms) - cost, at: driver.clock.now() });
  };
  driver.onStart = (request) => spend(request, request.cost);
  driver.onEnd = (request) => spend(request, (request.trueCost ?? request.cost) - request.cost);
  return tokensIn;
}

/** Whether the reserve, or the half of the slots that `fairness: time` keeps, may be what holds a request. */
function isKeptFrom({ client }, { policy, running, waiting }) {
  const { concurrency = Infinity, reserve } = policy.capacity;
  const held = [...running].filter((other) => other.client === client).length;
  const overHalf = policy.fairness === 'time' && held + 1 > concurrency / 2;
  const shared = [...running].filter(({ ticket }) => ticket.slot === 'shared').length;
  const hasMore = held + [...waiting].filter((other) => other.client === client).length > 1;
  return (held > 0 && overHalf) || (hasMore && reserve > 0 && shared >= concurrency - reserve);
}

it('nothing waits while capacity is free', () => {
  const property = fc.property(traffic, (scenario) => {
    const { buckets } = scenario;
    const driver = play(scenario);
    const tokensIn = countTokens(driver, buckets);
    driver.run(DURATION, () => {
      const heads = [...new Map([...driver.waiting].reverse().map((one) => [queueOf(one), one])).values()];
      // A bucket may be saved for any request that could have the turn.
      const isSaving = ([name, terms]) =>
        heads.some(
          (head) =>
            tokensIn(name, terms) < Math.min(head.cost, terms.burst) - 1e-9 &&
            bucketsOver(head, buckets).some(([other]) => other === name),
        );
      for (const head of heads) {
        if (slotsOver(head, driver).some(({ used, cap }) => used >= cap) || isKeptFrom(head, driver))
          continue;
        if (bucketsOver(head, buckets).some(isSaving)) continue;
        expect.fail(`${queueOf(head)} waits for nothing at ${driver.clock.now()} ms`);
      }
    });
  });
  holds(property, 200);
});

it('no request starts over a cap on slots', () => {
  const property = fc.property(traffic, (scenario) => {
    const driver = play(scenario);
    driver.onStart = (request) => {
      for (const { used, cap } of slotsOver(request, driver)) atMost(used, cap, 'slots in use');
    };
    driver.run(DURATION);
  });
  holds(property, 200);
});

it('the cost dispatched in any interval t is at most max(burst, largest cost) + rate × t', () => {
  const property = fc.property(traffic, (scenario) => {
    // A true cost below the estimate gives tokens back, which lets more estimates through.
    const driver = play({ ...scenario, requests: scenario.requests.map(({ trueCost, ...rest }) => rest) });
    driver.run(DURATION);
    const startsUnder = new Map();
    for (const request of driver.started) {
      for (const [name, { rate, burst }] of bucketsOver(request, scenario.buckets)) {
        startsUnder.set(name, [request, ...(startsUnder.get(name) ?? [])]);
        let [total, largest] = [0, 0];
        for (const { cost, startedAt } of startsUnder.get(name)) {
          total += cost;
          largest = Math.max(largest, cost);
          atMost(total, Math.max(burst, largest) + (rate * (request.startedAt - startedAt)) / 1000, name);
        }
      }
    }
  });
  holds(property, 200);
});

it('each queue is served in order', () => {
  const property = fc.property(traffic, (scenario) => {
    const driver = play(scenario);
    driver.onStart = (request) => {
      for (const other of driver.waiting) {
        if (queueOf(other) !== queueOf(request)) continue;
        // Requests that an update merged into one queue are in order of time, with ties in any order.
        if (scenario.updates.length === 0) atMost(request.id, other.id, 'order');
        else atMost(request.at, other.at, 'order');
      }
    };
    driver.run(DURATION);
  });
  holds(property, 200);
});
