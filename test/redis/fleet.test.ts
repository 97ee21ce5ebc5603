import { beforeEach, describe, expect, test, vi } from 'vitest';
import { deviation } from '../core/harness.js';
import { setupFleet } from './fleet-harness.js';

const ALL = [0, 1, 2];
const RATE = { capacity: { rate: 300 } };
const near = (actual, expected, part = 0.05) =>
  expect(deviation(actual, expected), `${actual}`).toBeLessThan(part);

/** After a second and a half for the leases to settle. */
async function settled(fleet, ms = 3000) {
  await fleet.clock.advance(1500);
  return fleet.measure(ms);
}

beforeEach(() => {
  vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  // Gateways take turns in the order of their ids, which are otherwise random.
  let made = 0;
  vi.spyOn(crypto, 'randomUUID').mockImplementation(() => `${made++}`);
  return () => vi.restoreAllMocks();
});

describe('a shared rate', () => {
  test.each([[ALL], [[1]], [[0, 2]]])('is kept with the load on gateways %j', async (places) => {
    const fleet = setupFleet(3, RATE);
    fleet.load('a', places, 400);
    near((await settled(fleet))(), 300, 0.025);
  });

  test('is split by the whole demand, though short queues refuse most of it at once', async () => {
    const fleet = setupFleet(3, { ...RATE, queue: { target: 20, maxWait: 3000 } });
    fleet.load('spread', ALL, 200);
    fleet.load('single', [1], 400);
    const served = await settled(fleet);
    near(served('spread'), 150, 0.1);
    near(served('single'), 150, 0.1);
    expect(fleet.gateways[1].stats().queued).toBeLessThan(30);
  });

  test('is not shared without shareCapacity', async () => {
    const fleet = setupFleet(3, RATE, { shareCapacity: false });
    fleet.load('a', ALL, 400);
    near((await settled(fleet))(), 900);
  });

  test.each(['class', 'client'])(
    'gives a client nothing for spreading, with weightPer: %s',
    async (weightPer) => {
      const fleet = setupFleet(3, { ...RATE, weightPer });
      fleet.load('spread', ALL, 300);
      fleet.load('single', [0], 300);
      fleet.load('light', [2], 20);
      const rate = await settled(fleet);
      near(rate('spread'), rate('single'), 0.1);
      near(rate(), 300);
      expect(fleet.refused).not.toContain('light');
      near(rate('light'), 20);
    },
  );

  test('is taken back from a client that had a gateway to itself', async () => {
    const fleet = setupFleet(3, RATE);
    fleet.load('first', [2], 200);
    await fleet.clock.advance(1000);
    for (const client of ['b', 'c']) fleet.load(client, [0], 200);
    const rate = await settled(fleet);
    for (const client of ['first', 'b', 'c']) near(rate(client), 100);
  });

  test.each([
    ['class', 3],
    ['client', 6],
  ])('follows the weights of classes at different gateways, with weightPer: %s', async (weightPer, ratio) => {
    const fleet = setupFleet(3, { ...RATE, weightPer, classes: { paid: { weight: 3 } } });
    fleet.load('a', ALL, 150, { class: 'paid' });
    fleet.load('b', [1], 200, { class: 'paid' });
    fleet.load('c', [0], 200, { class: 'default' });
    const rate = await settled(fleet);
    near(rate('paid') / rate('default'), ratio, 0.1);
    near(rate('a'), rate('b'), 0.1);
  });

  test('gives a crowd too large to name a share for each', async () => {
    const fleet = setupFleet(2, { capacity: { rate: 400 }, queue: { depth: 3 } });
    fleet.load((n) => `many${n % 300}`, [0], 900, { class: 'default' });
    fleet.load((n) => `few${n % 100}`, [1], 300);
    const rate = await settled(fleet);
    near(rate('default'), 300, 0.1);
    near(rate(), 400);
  });

  test('is not leased to a client that its own pace holds back', async () => {
    const fleet = setupFleet(2, { ...RATE, classes: { paced: { perClient: { rate: 10 } } } });
    fleet.load('paced', [0], 300, { class: 'paced' });
    fleet.load('free', [1], 400);
    near((await settled(fleet))(), 300);
  });

  test("holds for a class's own capacity", async () => {
    const fleet = setupFleet(3, { ...RATE, classes: { bots: { capacity: { rate: 60 } } } });
    fleet.load('bot', ALL, 100, { class: 'bots' });
    fleet.load('user', [0], 400);
    const rate = await settled(fleet);
    near(rate('bots'), 60);
    near(rate(), 300);
  });

  test('follows a reload', async () => {
    const fleet = setupFleet(3, RATE);
    fleet.load('a', ALL, 100);
    await fleet.clock.advance(1000);
    for (const gateway of fleet.gateways) gateway.update({ capacity: { rate: 90 } });
    near((await fleet.measure(3000))(), 90);
  });
});

describe('shared slots', () => {
  test.each([
    [3, 12, 0.95],
    [3, 4, 0.95],
    [3, 2, 0.75],
    [5, 1, 0.7],
  ])('of %d gateways never pass %d, and every gateway gets some', async (size, concurrency, busy) => {
    const fleet = setupFleet(size, { capacity: { concurrency } });
    const places = fleet.gateways.map((_, place) => place);
    for (const place of places) fleet.load(`c${place}`, [place], 30 * concurrency, { work: 50 });
    const rate = await settled(fleet, 20_000);
    expect(fleet.mostRunning).toBe(concurrency);
    expect(rate()).toBeGreaterThan(busy * 20 * concurrency);
    for (const place of places) near(rate(`c${place}`), rate() / size, 0.2);
  });

  test('stay with requests that still run', async () => {
    const fleet = setupFleet(2, { capacity: { concurrency: 4 } });
    fleet.load('long', [0], 10, { work: 3000 });
    await fleet.clock.advance(1000);
    fleet.load('late', [1], 50);
    expect((await fleet.measure(5000))('late')).toBeGreaterThan(0);
    expect(fleet.mostRunning).toBe(4);
  });

  test('go wholly to the one busy gateway, and a request elsewhere soon gets one', async () => {
    const fleet = setupFleet(3, { capacity: { concurrency: 4 } });
    fleet.load('flood', [0], 500);
    near((await settled(fleet))(), 400);
    fleet.send(2, 'visitor', {});
    expect((await fleet.measure(400))('visitor')).toBeGreaterThan(0);
  });

  test('are not leased under auto', async () => {
    const fleet = setupFleet(2, { capacity: { concurrency: { min: 64 } } });
    await fleet.clock.advance(1000);
    expect(fleet.gateways.map((gateway) => gateway.stats().concurrency)).toEqual([64, 64]);
  });
});

describe.each([
  ['a rate', RATE],
  ['slots', { capacity: { concurrency: 30 } }],
])('groups that share %s', (_, capacity) => {
  const policy = { ...capacity, queue: { depth: 20 } };
  const inGroup = (...group) => ({ group, work: 100 });

  test.each([
    ['class', ALL],
    ['class', [0]],
    ['client', [0]],
  ])(
    'get the same with six users or one, with weightPer: %s and the one at %j',
    async (weightPer, places) => {
      const fleet = setupFleet(3, { ...policy, weightPer });
      fleet.load((n) => `user${n % 6}`, ALL, 300, inGroup('six'));
      fleet.load('alone', places, 300, inGroup('one'));
      fleet.load('quiet', [0], 10, inGroup('six'));
      const rate = await settled(fleet);
      near(rate('six'), 150, 0.08);
      near(rate('one'), 150, 0.08);
      near(rate('quiet'), 10, 0.1);
      expect(fleet.refused).not.toContain('quiet');
    },
  );

  test('split their share equally at each level, wherever the members are', async () => {
    const fleet = setupFleet(3, policy);
    fleet.load('spread', ALL, 200, inGroup('org', 'team'));
    fleet.load('single', [0], 200, inGroup('org', 'team'));
    fleet.load('boss', [1], 200, inGroup('org'));
    fleet.load('org', [0], 300, { work: 100, class: 'default' });
    const rate = await settled(fleet, 6000);
    near(rate('default'), 150, 0.1);
    near(rate('boss'), 75, 0.1);
    for (const client of ['spread', 'single']) near(rate(client), 37.5, 0.15);
  });

  test.each([
    ['hundreds of users', (n) => `user${n % 400}`, () => inGroup('many')],
    ['thousands of addresses in its networks', (n) => `address${n}`, (n) => inGroup('many', `net${n % 50}`)],
  ])('gain nothing by %s', async (_, client, request) => {
    const fleet = setupFleet(3, policy);
    fleet.load(client, ALL, 600, request);
    fleet.load('spread', ALL, 200, inGroup('few'));
    fleet.load('single', [0], 200, inGroup('few'));
    const rate = await settled(fleet, 2000);
    near(rate('many'), 150, 0.1);
    for (const name of ['spread', 'single']) near(rate(name), 75, 0.15);
  });

  test('count once each under weightPer: client', async () => {
    const fleet = setupFleet(3, { ...policy, weightPer: 'client', classes: { paid: { weight: 2 } } });
    fleet.load((n) => `user${n % 6}`, ALL, 300, inGroup('free'));
    fleet.load('payer', [0], 400, { ...inGroup('firm'), class: 'paid' });
    const rate = await settled(fleet);
    near(rate('firm') / rate('free'), 2, 0.12);
  });
});

describe.each([
  ['a rate', { rate: 100 }, 1],
  ['slots', { concurrency: 10 }, 100],
])(
  'a client that takes six gateways in turn, and asks for under a third of its share of %s,',
  (_, capacity, work) => {
    test.each([
      ['beside other clients', {}, {}, {}],
      ['in a group', {}, { group: 'org' }, { group: 'org' }],
      [
        'in a class of its own',
        { weightPer: 'class', classes: { big: { weight: 6 } } },
        { class: 'big' },
        {},
      ],
    ])('never waits long %s', async (_, policy, busy, quiet) => {
      const fleet = setupFleet(6, { ...policy, capacity, queue: { depth: 8, maxWait: '30s' } });
      for (let user = 0; user < 6; user++)
        fleet.load(`user${user}`, [0, 1, 2, 3, 4, 5], 4, { ...busy, work });
      await fleet.clock.advance(3000);
      const sentAt = [];
      for (let n = 0; n < 60; n++) {
        sentAt.push(fleet.clock.now());
        fleet.send(n % 6, 'quiet', { ...quiet, work });
        await fleet.clock.advance(233);
      }
      await fleet.clock.advance(400);
      const startedAt = fleet.started.filter(({ client }) => client === 'quiet').map(({ at }) => at);
      expect(startedAt).toHaveLength(60);
      expect(Math.max(...startedAt.map((at, n) => at - sentAt[n]))).toBeLessThan(400);
    });
  },
);

describe('priorities', () => {
  test.each([
    [0.2, [0], [1]],
    [0.2, ALL, [0]],
    [0.2, [0], ALL],
    [0, [0], ALL],
  ])('leave a floor of %d, with the high at %j and the low at %j', async (priorityFloor, high, low) => {
    const fleet = setupFleet(3, { ...RATE, priorityFloor, classes: { urgent: { priority: 1 } } });
    fleet.load('high', high, 400, { class: 'urgent' });
    fleet.load('low', low, 200);
    const rate = await settled(fleet);
    near(rate(), 300);
    expect(Math.abs(rate('low') - 300 * priorityFloor)).toBeLessThan(6);
  });
});

describe("a class's reserve", () => {
  const policyOf = (concurrency, reserve) => ({
    capacity: { concurrency },
    classes: { hooks: { capacity: { reserve } } },
  });

  test.each([
    [4, 1, 400],
    [2, 1, 400],
    [40, 1, 400],
    [9, 3, 0],
  ])(
    'of %d slots keeps just %d, which starts a request anywhere within %d ms',
    async (slots, reserve, ms) => {
      const fleet = setupFleet(3, policyOf(slots, reserve));
      fleet.load('report', ALL, 30, { work: 60_000 });
      await fleet.clock.advance(2000);
      expect(fleet.running).toBe(slots - reserve);
      for (const place of [0, 1, 2, 1, 0, 2, 2]) {
        const sentAt = fleet.clock.now();
        fleet.send(place, 'hook', { class: 'hooks' });
        await fleet.clock.advance(730);
        expect(fleet.started.findLast(({ client }) => client === 'hook').at - sentAt).toSatisfy(
          (wait) => wait >= 0 && wait <= ms,
        );
      }
      expect(fleet.mostRunning).toBe(slots - reserve + 1);
    },
  );

  test('comes on top of its share of the rest', async () => {
    const fleet = setupFleet(3, policyOf(15, 3));
    fleet.load('hook', [0], 200, { class: 'hooks', work: 100 });
    fleet.load('other', [1, 2], 200, { work: 100 });
    const rate = await settled(fleet, 6000);
    near(rate('other'), 60, 0.1);
    expect(rate('hook')).toBeGreaterThan(65);
    expect(fleet.mostRunning).toBeLessThanOrEqual(15);
  });

  test('does not pass the cap when a reload adds it, and is given back when one removes it', async () => {
    const fleet = setupFleet(3, policyOf(6, 0));
    fleet.load('report', ALL, 10, { work: 2000 });
    await fleet.clock.advance(1000);
    for (const gateway of fleet.gateways) gateway.update(policyOf(6, 2));
    fleet.load('hook', [1], 2, { class: 'hooks' });
    expect((await fleet.measure(5000))('hook')).toBeGreaterThan(1.5);
    for (const gateway of fleet.gateways) gateway.update(policyOf(6, 0));
    // Four slots would serve two a second.
    expect((await settled(fleet, 8000))('report')).toBeGreaterThan(2.3);
    expect(fleet.mostRunning).toBe(6);
  });
});

describe('when things fail', () => {
  const caps = ({ gateways }) => gateways.map((gateway) => gateway.stats().concurrency);

  test.each([
    [12, 4],
    [2, 1],
  ])('without the store, %d slots become %d each', async (concurrency, each) => {
    const fleet = setupFleet(3, { capacity: { concurrency } });
    fleet.load('a', [0], 200, { work: 100 });
    await fleet.clock.advance(1000);
    fleet.down = true;
    await fleet.clock.advance(300);
    expect(caps(fleet)).toEqual([each, each, each]);
    expect(fleet.gateways[0].stats().store).toEqual({ up: false, gateways: 3, missing: 0 });
    fleet.down = false;
    await fleet.clock.advance(1000);
    expect(caps(fleet)).toEqual([concurrency, 0, 0]);
  });

  test('a gateway that has never reached the store has it all', async () => {
    const fleet = setupFleet(2, { capacity: { concurrency: 12 } });
    fleet.down = true;
    await fleet.clock.advance(10);
    expect(caps(fleet)).toEqual([12, 12]);
  });
});

test('a live weight reaches every gateway, also one that was cut off, until a reload', async () => {
  const policy = { classes: { paid: { weight: 4 } } };
  const fleet = setupFleet(3, policy);
  const weights = () => fleet.gateways.map((gateway) => gateway.stats().classes.paid.weight);
  fleet.cut.add(2);
  fleet.gateways[0].engine.setWeight('paid', 9);
  await fleet.clock.advance(1000);
  expect(weights()).toEqual([9, 9, 4]);
  fleet.cut.clear();
  fleet.gateways[1].engine.setWeight('paid', 2);
  await fleet.clock.advance(1000);
  expect(weights()).toEqual([2, 2, 2]);
  fleet.gateways[2].update(policy);
  await fleet.clock.advance(1000);
  expect(weights()).toEqual([4, 4, 4]);
});
