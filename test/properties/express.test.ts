import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { EXPRESS } from '../../src/core/tree/tree.js';
import { fifo, unlimitedExpress } from './doubles.js';
import {
  atMost,
  classesOf,
  cycle,
  Driver,
  failureOf,
  holds,
  int,
  listOf,
  NEVER_REFUSE,
  record,
  weights,
} from './driver.js';

const requests = listOf(record({ cost: int(1, 5), work: int(1, 5) }), 1, 3);

/** Where the contest is: how many groups the rivals share, and how many each then has to itself. */
const places = record({ shared: int(0, 4), own: int(0, 2) }).map(({ shared, own }) => ({
  shared,
  own: Math.min(own, 4 - shared),
}));
const at = ({ shared, own }, client) => ({
  client,
  group: [...Array(shared).fill('shared'), ...Array(own).fill(client)],
});

const crowds = record({
  place: places,
  slots: int(1, 3),
  regulars: listOf(requests, 1, 3),
  strangers: requests,
  /** How many one-off keys wait at a time. */
  crowd: int(3, 8),
});

/** Backlogged regulars, and a stream of keys that each bring one request and one banked turn. */
function crowded({ place, slots, regulars, strangers, crowd }, fairness, double) {
  const driver = new Driver({ fairness, capacity: { concurrency: slots }, queue: NEVER_REFUSE }, double);
  regulars.forEach((own, index) => {
    driver.flood(8, cycle(own.map((request) => ({ ...request, ...at(place, `regular ${index}`) }))));
  });
  // Under `time`, the regulars are not held by a cap once they have been measured.
  driver.clock.advanceSync(100);
  const warmUp = driver.started.length;
  const nextStranger = cycle(strangers);
  driver.flood(crowd, () => ({ ...nextStranger(), ...at(place, `stranger ${driver.sent}`) }));
  driver.clock.advanceSync(3000);

  const largest = Math.max(...[...regulars.flat(), ...strangers].map((request) => driver.chargeOf(request)));
  const turns = driver.started
    .slice(warmUp)
    .map((request) => ({ ...request, charge: driver.chargeOf(request) }));
  return { turns, largest, burst: (fairness === 'time' ? 17 + 3 * slots : 17) * largest };
}

/** The greatest sum of `amountOf` over any run of consecutive turns. */
function worstRun(turns, amountOf) {
  let [worst, run] = [0, 0];
  for (const turn of turns) {
    run = Math.max(0, run + amountOf(turn));
    worst = Math.max(worst, run);
  }
  return worst;
}

const takesHalf = (fairness, double) =>
  fc.property(crowds, (scenario) => {
    const { turns, burst } = crowded(scenario, fairness, double);
    const mark = EXPRESS << scenario.place.own;
    const lead = worstRun(turns, ({ ticket, charge }) => (ticket.marks & mark ? charge : -charge));
    atMost(lead, burst, 'express lead');
    expect(turns.some(({ ticket }) => ticket.marks & mark)).toBe(true);
  });

const nobodyStarves = (fairness, double) =>
  fc.property(crowds, (scenario) => {
    const { turns, largest, burst } = crowded(scenario, fairness, double);
    const part = 1 / (2 * (scenario.crowd + scenario.regulars.length));
    const slack = fairness === 'time' ? burst : part * burst + 2 * largest;
    for (const index of scenario.regulars.keys()) {
      const owed = ({ client, charge }) => part * charge - (client === `regular ${index}` ? charge : 0);
      atMost(worstRun(turns, owed), slack, 'starved');
    }
  });

/**
 * One-off keys in a class of their own. Each may send a spare request, and leave once the next key is there:
 * the class then always has someone waiting, and never takes a turn that is not a banked one.
 */
const noClassStarves = (fairness) =>
  fc.property(
    record({
      weight: weights,
      weightPer: fc.constantFrom('class', 'client'),
      crowd: int(1, 4),
      spare: fc.boolean(),
      own: int(0, 2),
    }),
    ({ weight, weightPer, crowd, spare, own }) => {
      const classes = classesOf([{ weight, weightPer }]);
      const driver = new Driver({ fairness, capacity: { concurrency: 1 }, queue: NEVER_REFUSE, classes });
      driver.flood(4, () => ({ client: 'regular' }));
      const sendStranger = () => {
        const request = { ...at({ shared: 0, own }, `stranger ${driver.sent}`), cls: 'c0' };
        const handOver = () => {
          sendStranger();
          driver.abandon(left);
        };
        driver.send({ ...request, whenStarted: () => driver.after(0, handOver) });
        const left = spare ? driver.send(request) : undefined;
      };
      for (let sent = 0; sent < crowd; sent++) sendStranger();
      driver.clock.advanceSync(2000);

      // Banked turns can double what the crowd weighs, and the express lane of classes can take half.
      const part = weightPer === 'client' ? 1 / (2 * (1 + 2 * weight * crowd)) : 1 / (1 + weight);
      const lateTurns = driver.started.slice(-1500);
      const served = lateTurns.filter(({ client }) => client === 'regular').length;
      atMost(0.9 * part * lateTurns.length, served, 'starved');
    },
  );

/** A light client, group or class, among floods that have used up their own credit. */
const goesNext = (fairness, double) =>
  fc.property(
    record({
      place: places,
      floods: int(2, 8),
      weight: weights,
      ownClass: fc.boolean(),
      gaps: listOf(int(150, 250), 1, 8),
      work: int(1, 3),
    }),
    ({ place, floods, weight, ownClass, gaps, work }) => {
      const classes = classesOf([{ weight }]);
      const driver = new Driver(
        { fairness, capacity: { concurrency: 1 }, queue: NEVER_REFUSE, classes },
        double,
      );
      for (let index = 0; index < floods; index++)
        driver.flood(4, () => ({ ...at(place, `${index}`), work }));
      for (const gap of gaps) {
        driver.clock.advanceSync(gap);
        const before = driver.started.length;
        const light = driver.send({ ...at(place, 'light'), cls: ownClass ? 'c0' : 'default', work });
        driver.clock.advanceSync(work);
        atMost(driver.started[before] === light ? 0 : 1, 0, 'overtaken');
      }
    },
  );

describe.each(['cost', 'time'])('the express lane, charged by %s', (fairness) => {
  it('takes at most half of the service, plus a burst', () => holds(takesHalf(fairness), 12));

  it('starves nobody under a stream of one-off keys', () => holds(nobodyStarves(fairness), 12));

  it('starves no class under one-off keys in another', () => holds(noClassStarves(fairness), 12));

  it('gives a light client, group or class the next free slot', () => holds(goesNext(fairness), 12));

  it('breaks those promises without its limit, and in a FIFO dispatcher', () => {
    expect(failureOf(takesHalf(fairness, unlimitedExpress))).toMatch(/^express lead/);
    expect(failureOf(nobodyStarves(fairness, unlimitedExpress))).toMatch(/^starved/);
    expect(failureOf(goesNext(fairness, fifo))).toMatch(/^overtaken/);
  });
});
