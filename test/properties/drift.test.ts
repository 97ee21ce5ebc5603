import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { fifo, ignoresWeights } from './doubles.js';
import {
  atMost,
  classesOf,
  cycle,
  Driver,
  failureOf,
  holds,
  int,
  listOf,
  maybe,
  NEVER_REFUSE,
  record,
  weights,
} from './driver.js';

const DURATION = 2500;

/** How far `a` may get ahead of `b` per unit of weight. docs/fairness.md derives both bounds. */
const exactBound = (largest, _slots, a, b) => (18 * largest) / a + largest / b;
const settledBound = (largest, slots, a, b) => (17 + 3 * slots) * largest * (1 / a + 1 / b);

const costs = fc.constantFrom(1, 2, 3, 0.5, 0);
const MODES = {
  cost: { fairness: 'cost', trueCost: fc.constant(undefined), bound: exactBound },
  'cost, settled afterwards': { fairness: 'cost', trueCost: costs, bound: settledBound },
  time: { fairness: 'time', trueCost: maybe(costs), bound: settledBound },
};

/** Classes are compared at constant weights, which `weightPer: client` does not have. */
const WEIGHT_PER = { clients: fc.constantFrom('class', 'client'), classes: fc.constant('class') };

const scenarios = (level, { trueCost }) =>
  record({
    slots: int(1, 4),
    rate: maybe(int(500, 3000)),
    classes: listOf(record({ weight: weights, weightPer: WEIGHT_PER[level] }), 2, 3),
    updates: listOf(record({ at: int(0, DURATION), slots: int(1, 4) }), 0, 2),
    clients: listOf(
      record({
        cls: int(0, 2),
        requests: listOf(record({ cost: costs, trueCost, work: int(1, 4) }), 1, 4),
        // A client sends one request early, so that it has banked turns when its flood begins.
        floodAt: int(0, 400),
        window: int(2, 16),
        // Some send bursts instead, and come and go.
        burstEvery: fc.option(int(40, 400), { nil: undefined, freq: 2 }),
        patience: maybe(int(20, 200)),
      }),
      3,
      6,
    ),
  });

function play({ slots, rate, classes, updates, clients }, fairness, double) {
  const policyWith = (concurrency) => ({
    fairness,
    capacity: { concurrency, rate, burst: rate && 2 },
    queue: NEVER_REFUSE,
    classes: classesOf(classes),
  });
  const driver = new Driver(policyWith(slots), double);
  for (const update of updates) driver.after(update.at, () => driver.update(policyWith(update.slots)));
  clients.forEach(({ cls, requests, floodAt, window, burstEvery, patience }, index) => {
    const next = cycle(
      requests.map((one) => ({ ...one, client: `${index}`, cls: `c${cls % classes.length}` })),
    );
    const burst = () => {
      for (let sent = 0; sent < window; sent++) driver.send({ ...next(), patience });
      driver.after(burstEvery, burst);
    };
    driver.send(next());
    driver.after(floodAt, burstEvery ? burst : () => driver.flood(window + 4, next));
  });
  return driver;
}

/** Follows every ordered pair of flows through every interval in which both are backlogged. */
function watchPairs(flows, boundOf) {
  const pairs = flows.flatMap((a) =>
    flows.filter((b) => b !== a && b.group === a.group).map((b) => ({ a, b, least: Infinity })),
  );
  return () => {
    for (const pair of pairs) {
      const { a, b } = pair;
      const ahead = a.served / a.weight - b.served / b.weight;
      atMost(ahead - pair.least, boundOf(a.weight, b.weight), 'drift');
      pair.least = a.backlogged() && b.backlogged() ? Math.min(pair.least, ahead) : Infinity;
    }
  };
}

const drift = (level, mode, double) =>
  fc.property(scenarios(level, mode), (scenario) => {
    const { classes, clients, updates } = scenario;
    const driver = play(scenario, mode.fairness, double);
    const { engine } = driver;
    const clientFlows = clients.map(({ cls }, index) => {
      const key = `${index}`;
      const queue = engine.clients.visit(key, 0).queues;
      // Under `time`, a client is capped at half the slots until one of its requests has been measured.
      const backlogged = () => queue.waiting > 0 && (mode.fairness === 'cost' || measured.has(key));
      return { key, group: `c${cls % classes.length}`, weight: 1, served: 0, backlogged };
    });
    const classFlows = classes.map(({ weight }, index) => {
      const key = `c${index}`;
      const members = clientFlows.filter(({ group }) => group === key);
      return { key, weight, served: 0, backlogged: () => members.some((member) => member.backlogged()) };
    });
    const flows = level === 'clients' ? clientFlows : classFlows;

    const requests = clients.flatMap((client) => client.requests);
    const estimates = mode.fairness === 'cost' ? requests.map(({ cost }) => cost) : [];
    const largest = Math.max(...estimates, ...requests.map((request) => driver.chargeOf(request)));
    const slots = Math.max(scenario.slots, ...updates.map((update) => update.slots));
    const check = watchPairs(flows, (a, b) => mode.bound(largest, slots, a, b));

    const measured = new Set();
    driver.onEnd = ({ client }) => measured.add(client);
    driver.onStart = (request) => {
      const key = level === 'clients' ? request.client : request.cls;
      flows.find((flow) => flow.key === key).served += driver.chargeOf(request);
      check();
    };
    // A queue that runs empty as its last caller leaves ends the interval too.
    driver.run(DURATION, check);
  });

describe.each(Object.entries(MODES))('drift when charged by %s', (_, mode) => {
  it('is bounded between backlogged clients of a class', () => holds(drift('clients', mode), 12));

  it('is bounded between backlogged classes, per unit of weight', () => holds(drift('classes', mode), 12));

  it.each([
    ['clients', 'a FIFO dispatcher', fifo],
    ['classes', 'a FIFO dispatcher', fifo],
    ['classes', 'a dispatcher that ignores weights', ignoresWeights],
  ])('is not bounded between %s by %s', (level, _, double) => {
    expect(failureOf(drift(level, mode, double))).toMatch(/^drift/);
  });
});
