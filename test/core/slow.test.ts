import { describe, expect, it } from 'vitest';
import { createScheduler, ManualClock } from '../../src/index.js';
import { deviation, names } from './harness.js';

const SLOW = { work: 1000, kind: 'report' };
const QUICK = { work: 10, kind: 'page' };
const policyOf = ({ concurrency = 4, reserve = 0, maxWait = 'unlimited', ...rest } = {}) => ({
  fairness: 'time',
  capacity: { concurrency, reserve },
  queue: { maxWait },
  ...rest,
});

/** A scheduler in virtual time. Every time that a test gives or gets is in units of `scale` ms. */
function setup(settings = {}, scale = 1) {
  const clock = new ManualClock();
  const scheduler = createScheduler(policyOf(settings), { clock });
  const now = () => clock.now() / scale;
  const records = [];
  const seen = { running: 0, most: 0 };
  let strangers = 0;

  /** Without a client, the request comes from one that is never seen again. */
  function send(client, { work, ...request }) {
    const record = { client, work, sentAt: now(), startedAt: Infinity };
    records.push(record);
    const task = async () => {
      record.startedAt = now();
      seen.most = Math.max(seen.most, ++seen.running);
      await clock.sleep(work * scale);
      seen.running--;
    };
    return scheduler.run({ client: client ?? `stranger${strangers++}`, ...request }, task).catch((error) => {
      if (error.reason === undefined) throw error;
    });
  }

  /** Keeps `open` requests in, and replaces those that are refused too. */
  function flood(client, request, open = 12) {
    const loop = async () => {
      for (;;) await send(client, request);
    };
    for (let i = 0; i < open; i++) loop();
  }

  async function every(ms, client, request, until = Infinity) {
    while (now() < until) {
      send(client, request);
      await clock.sleep(ms * scale);
    }
  }

  const advance = (ms) => clock.advance(ms * scale);

  /** Lets `settle` ms pass, and then watches for `ms`. */
  async function watch(settle, ms) {
    await advance(settle);
    const from = now();
    await advance(ms);
    const to = now();
    const of = (who) => records.filter(typeof who === 'string' ? ({ client }) => client === who : who);
    const heldMs = ({ startedAt, work }) => Math.min(to, startedAt + work) - Math.max(from, startedAt);
    return {
      /** How many slots some requests kept busy on average. */
      slots: (who) => of(who).reduce((sum, one) => sum + Math.max(0, heldMs(one)), 0) / ms,
      longestWait(who) {
        const sent = of(who).filter(({ sentAt }) => sentAt >= from);
        expect(sent.length).toBeGreaterThan(0);
        return Math.max(...sent.map(({ sentAt, startedAt }) => Math.min(to, startedAt) - sentAt));
      },
    };
  }

  return { clock, scheduler, records, seen, send, flood, every, advance, watch };
}

const isSlow = ({ work }) => work >= 200;
const isQuick = (record) => !isSlow(record);
const expectNear = (actual, expected, part = 0.1) =>
  expect(deviation(actual, expected), `${actual} against ${expected}`).toBeLessThan(part);

const NOISES = {
  'one client': ({ flood }) => flood('noisy', { work: 1000 }),
  'a crowd': ({ flood }) => {
    for (const client of names(20, 'crowd')) flood(client, { work: 1000 }, 1);
  },
  'one-off clients': ({ every }) => every(110, undefined, SLOW),
};

describe.each(Object.keys(NOISES))('slow requests of %s', (noise) => {
  it.each([
    [500, 1],
    [10_000, 1],
    ['unlimited', 1],
    [10_000, 10],
    [10_000, 0.1],
  ])('leave quick ones room, with a maxWait of %s and times scaled by %d', async (maxWait, scale) => {
    const world = setup({ maxWait }, scale);
    NOISES[noise](world);
    // Beside one-off clients the quick ones are strangers too, so only the kind tells them apart.
    world.every(97, noise === 'one-off clients' ? undefined : 'reader', QUICK);
    const { slots, longestWait } = await world.watch(10_000, 10_000);
    expect(longestWait(isQuick)).toBeLessThanOrEqual(QUICK.work);
    expectNear(slots(isSlow), 3, 0.02);
    expect(world.seen.most).toBe(4);
  });

  it('leave none under fairness: cost', async () => {
    const world = setup({ fairness: 'cost' });
    NOISES[noise](world);
    world.every(97, 'reader', QUICK);
    expect((await world.watch(5000, 5000)).longestWait('reader')).toBeGreaterThan(100);
  });

  it('use every slot while no quick ones are about', async () => {
    const world = setup();
    NOISES[noise](world);
    expectNear((await world.watch(2000, 3000)).slots(isSlow), 4, 0.001);
  });
});

describe('what is slow', () => {
  it('is learnt from the age of what runs, before any of it has ended', async () => {
    const { every, watch, seen } = setup({ concurrency: 8 });
    every(97, 'reader', QUICK);
    await watch(500, 1);
    every(500, undefined, { work: 60_000, kind: 'report' });
    expect((await watch(0, 20_000)).longestWait('reader')).toBe(0);
    expect(seen.most).toBe(8);
  });

  it('is learnt anew when a client changes', async () => {
    const { every, flood, watch } = setup();
    every(97, 'reader', { work: 10 });
    every(20, 'changing', { work: 10 }, 3000);
    await watch(3000, 1);
    flood('changing', { work: 1000 });
    expect((await watch(5000, 5000)).longestWait('reader')).toBe(0);
  });

  it('is not judged by the first moments of requests that are all alike', async () => {
    const { every, watch } = setup();
    every(20, undefined, SLOW);
    expectNear((await watch(100, 5000)).slots(isSlow), 4, 0.001);
  });

  it('is relative, so work that differs tenfold keeps no slot free', async () => {
    const { every, flood, watch } = setup();
    flood('noisy', SLOW);
    every(970, 'reader', { work: 100 });
    expectNear((await watch(2000, 10_000)).slots(Boolean), 4, 0.001);
  });
});

describe('the room', () => {
  it('goes to slow requests once the quick ones have gone, with no further event', async () => {
    const { flood, every, advance, records } = setup({ concurrency: 2 });
    every(97, 'reader', QUICK, 3500);
    await advance(100);
    flood('noisy', SLOW);
    await advance(10_000);
    const starts = records.filter(isSlow).map(({ startedAt }) => startedAt);
    const unprompted = starts.filter(
      (at) => at > 3500 && at < Infinity && !starts.some((one) => one + SLOW.work === at),
    );
    expect(unprompted).toHaveLength(1);
    // The last quick request started at 3492, and counts for four times the longest request.
    expectNear(unprompted[0], 3492 + 4 * SLOW.work, 0.01);
  });

  it('leaves no timer behind when the request that it held has gone', async () => {
    const { clock, send, every, advance, scheduler } = setup({ concurrency: 2, maxWait: 100 });
    every(97, 'reader', QUICK, 1500);
    send('noisy', SLOW);
    await advance(1200);
    send('noisy', SLOW);
    send('noisy', SLOW);
    expect(scheduler.stats().queued).toBe(1);
    await advance(1500);
    expect(clock.pending).toBe(0);
  });

  it('closes after the quick ones, and opens when they are back', async () => {
    const { flood, every, watch } = setup();
    flood('noisy', SLOW);
    every(97, 'reader', QUICK, 5000);
    expectNear((await watch(10_000, 3000)).slots('noisy'), 4, 0.001);
    every(97, 'reader', QUICK);
    expect((await watch(1500, 3000)).longestWait('reader')).toBe(0);
  });

  it('grows with what the quick ones need', async () => {
    const { flood, every, watch } = setup({ concurrency: 16 });
    flood('noisy', SLOW, 40);
    for (const client of names(4, 'reader')) every(21, client, { work: 20 });
    const { slots, longestWait } = await watch(6000, 3000);
    expect(longestWait(isQuick)).toBe(0);
    expect(slots('noisy')).toBeGreaterThanOrEqual(10);
  });

  it('leaves slow requests a turn on a single slot', async () => {
    const { flood, every, watch } = setup({ concurrency: 1 });
    flood('noisy', SLOW);
    every(97, 'reader', QUICK);
    const { slots } = await watch(5000, 20_000);
    expect(slots('noisy')).toBeGreaterThan(0.8);
    expectNear(slots('reader'), 10 / 97);
  });

  it("lets a client's quick call pass its own slow ones", async () => {
    const { flood, every, watch } = setup();
    flood('both', SLOW);
    every(97, 'both', QUICK);
    const { slots, longestWait } = await watch(10_000, 5000);
    expect(longestWait(isQuick)).toBe(0);
    expectNear(slots(isSlow), 3, 0.02);
  });

  it.each([2, 4, 8])(
    "does not let a client's endless quick calls pass its slow ones for ever, on %d slots",
    async (concurrency) => {
      const { flood, every, watch } = setup({ concurrency });
      flood('both', QUICK, 10 * concurrency);
      every(5000, 'both', SLOW);
      flood('other', SLOW, concurrency);
      const { longestWait, slots } = await watch(5000, 40_000);
      expect(longestWait((one) => one.client === 'both' && isSlow(one))).toBeLessThan(4 * SLOW.work);
      expect(slots(isQuick)).toBeGreaterThan(0.9);
    },
  );
});

describe('a new client that sends at the pace of quick requests', () => {
  async function busy() {
    const world = setup();
    world.flood('noisy', SLOW);
    world.every(97, 'reader', QUICK);
    await world.advance(5000);
    return world;
  }

  it('is not tried in the room with a kind that is slow for everyone', async () => {
    const { every, watch } = await busy();
    for (const client of names(6, 'new')) every(150, client, SLOW);
    expect((await watch(0, 10_000)).longestWait('reader')).toBe(0);
  });

  it.each([
    ['that is quick for someone', 'report'],
    ['that is unknown', 'search'],
  ])('is tried there with a kind %s', async (_, kind) => {
    const world = await busy();
    world.every(500, 'regular', { work: 10, kind: 'report' });
    await world.advance(3000);
    for (const client of names(30, 'crowd')) world.flood(client, SLOW, 1);
    await world.advance(4000);
    world.every(50, 'new', { work: 10, kind });
    expect((await world.watch(0, 3000)).longestWait('new')).toBeLessThan(500);
  });
});

describe.each([
  ['slow', { work: 200 }, 40_000, ({ every }) => every(47, 'reader', { work: 5 })],
  ['quick', { work: 10 }, 6000, ({ flood }) => flood('noisy', SLOW)],
])('among %s floods, beside the other sort', (_, request, ms, addOthers) => {
  it.each([
    ['weights', { classes: { x: { weight: 4 }, y: {} } }, { class: 'x' }, { class: 'y' }, 4],
    [
      'priorities',
      { priorityFloor: 0.2, classes: { x: { priority: 2 }, y: { priority: 1 } } },
      { class: 'x' },
      { class: 'y' },
      4,
    ],
    ['groups', {}, { group: ['x'] }, { group: ['y'] }, 1],
  ])('%s hold', async (what, settings, first, second, ratio) => {
    const world = setup({ concurrency: 8, ...settings });
    addOthers(world);
    world.flood('one', { ...request, ...first });
    for (const client of names(3, 'many')) world.flood(client, { ...request, ...second });
    const { slots } = await world.watch(4000, ms);
    const many = slots(({ client }) => client.startsWith('many'));
    // The second priority passes the floor's part of its own share on to the third, where the slow flood is.
    const passedOn = what === 'priorities' ? slots('noisy') : 0;
    if (passedOn === 0) expectNear(slots('one') / many, ratio, 0.15);
    else expect(slots('one') / many).toBeGreaterThan(0.85 * ratio);
    expect(many).toBeGreaterThan(0.5);
    expect(world.seen.most).toBe(8);
  });
});

describe('a quick flood', () => {
  it.each([2, 4, 8])('and a slow flood share %i slots evenly', async (concurrency) => {
    const { flood, watch } = setup({ concurrency });
    flood('slow', { work: 400 });
    flood('quick', { work: 20 });
    const { slots } = await watch(4000, 12_000);
    expectNear(slots('slow'), concurrency / 2);
    expectNear(slots('quick'), concurrency / 2);
  });

  it('does not keep the room from a light client', async () => {
    const { flood, every, watch } = setup();
    flood('slow', SLOW);
    flood('quick', QUICK);
    every(97, 'reader', QUICK);
    expect((await watch(5000, 5000)).longestWait('reader')).toBeLessThanOrEqual(2 * QUICK.work);
  });
});

describe('beside the room', () => {
  it("a class's reserve stays its own, also for a slow request", async () => {
    const { flood, every, watch } = setup({ concurrency: 5, classes: { own: { capacity: { reserve: 1 } } } });
    flood('noisy', SLOW);
    every(97, 'reader', QUICK);
    every(2500, 'owner', { ...SLOW, class: 'own' });
    const { slots, longestWait } = await watch(5000, 10_000);
    expect([longestWait('owner'), longestWait('reader')]).toEqual([0, 0]);
    expect(slots('noisy')).toBeGreaterThan(2.4);
    expect(slots('noisy')).toBeLessThanOrEqual(3);
  });

  it('the top-level reserve counts as room', async () => {
    const { flood, every, watch } = setup({ reserve: 1 });
    for (const client of names(20, 'crowd')) flood(client, SLOW, 1);
    every(97, 'reader', QUICK);
    const { slots, longestWait } = await watch(10_000, 5000);
    expect(longestWait('reader')).toBe(0);
    expectNear(slots(isSlow), 3, 0.02);
  });

  it.each([
    ['slow', SLOW],
    ['quick', QUICK],
  ])("a class's cap holds its %s requests", async (_, request) => {
    const classes = { capped: { weight: 9, capacity: { concurrency: 1 } } };
    const { flood, every, watch } = setup({ concurrency: 6, classes });
    flood('noisy', SLOW);
    flood('capped', { ...request, class: 'capped' });
    every(97, 'reader', QUICK);
    const { slots, longestWait } = await watch(5000, 5000);
    expectNear(slots('capped'), 1, 0.02);
    expect(longestWait('reader')).toBeLessThanOrEqual(QUICK.work);
    expect(slots('noisy')).toBeGreaterThan(3.9);
  });
});

it('a reload keeps what was learnt, and the room follows the new cap and fairness', async () => {
  const { scheduler, flood, every, watch } = setup();
  flood('noisy', SLOW);
  every(97, 'reader', QUICK);
  await watch(5000, 1);
  for (const concurrency of [8, 3]) {
    scheduler.update(policyOf({ concurrency, classes: { added: {} } }));
    const { slots, longestWait } = await watch(concurrency === 8 ? 0 : 1100, 3000);
    expect(longestWait('reader')).toBe(0);
    expectNear(slots('noisy'), concurrency - 1, 0.02);
  }
  scheduler.update(policyOf({ fairness: 'cost' }));
  expect((await watch(1000, 3000)).slots('noisy')).toBeGreaterThan(3.8);
  scheduler.update(policyOf());
  expect((await watch(3000, 3000)).longestWait('reader')).toBe(0);
});

/** How many objects and entries can be reached from `root`. */
function sizeOf(root) {
  const found = new Set([root]);
  let entries = 0;
  for (const one of found) {
    if (ArrayBuffer.isView(one)) continue;
    const parts = one instanceof Map || one instanceof Set ? [...one.entries()].flat() : Object.values(one);
    entries += parts.length;
    for (const part of parts) if (typeof part === 'object' && part !== null) found.add(part);
  }
  return found.size + entries;
}

it('what is remembered stays bounded under endless kinds and clients', async () => {
  const clock = new ManualClock();
  const scheduler = createScheduler(policyOf({ reserve: 1, maxWait: 50, client: { max: 100 } }), { clock });
  const send = (client, kind, work) =>
    scheduler.run({ client, kind }, () => clock.sleep(work)).catch(() => {});
  const sizes = [];
  for (let step = 0; step < 9000; step++) {
    send(`slow${step}`, 'report', 400);
    send(`quick${step}`, 'page', 2);
    send('regular', `kind${step}`, 2);
    await clock.advance(10);
    if (step % 250 === 0) sizes.push(sizeOf(scheduler));
  }
  expect(sizes[4]).toBeGreaterThan(2 * sizes[0]);
  expect(Math.max(...sizes.slice(18))).toBeLessThan(1.2 * Math.max(...sizes.slice(0, 18)));
}, 30_000);
