import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import type { Figures } from '../../src/admin/page/figures.js';
import { parseWeight, percent, weightsAsYaml } from '../../src/admin/page/format.js';
import { History } from '../../src/admin/page/history.js';
import { backend, cause, harm } from '../../src/admin/page/verdicts.js';
import { snapshotOf } from '../../src/admin/snapshot.js';
import { Watchlist } from '../../src/admin/watchlist.js';
import { ManualClock } from '../../src/core/api/manual-clock.js';
import { createScheduler, engineOf } from '../../src/core/api/scheduler.js';

/** What the page makes of some seconds of steady traffic through four slots, in virtual time. */
function watch(policy, senders, untilMs = 10_000) {
  const clock = new ManualClock();
  const base = { capacity: { concurrency: 4 }, queue: { depth: 20, total: 500, maxWait: 500 } };
  const engine = engineOf(createScheduler({ ...base, ...policy }, { clock }));
  const [watchlist, history] = [Watchlist.of(engine), new History()];
  let figures: Figures;
  for (let ms = 0; ms <= untilMs; ms++) {
    for (const {
      name,
      class: cls = 'default',
      every,
      work = 10,
      rotate,
      group,
      status,
      until = Infinity,
    } of senders) {
      if (ms % every !== 0 || ms > until) continue;
      const ticket = engine.submit(
        rotate ? `${name}-${ms}` : name,
        engine.classes.current.get(cls),
        1,
        group,
      );
      const start = () =>
        ticket.state === 'running' && clock.setTimer(() => engine.end(ticket, { status }), work);
      if (ticket.state === 'waiting') ticket.onDecision = start;
      else start();
    }
    clock.advanceSync(1);
    if (ms % 500 === 499) figures = history.add({ ...snapshotOf(engine), rows: watchlist.list(50) }, ms);
  }
  const classes = Object.fromEntries(figures.classes.map((cls) => [cls.name, cls]));
  return {
    classes,
    clients: Object.fromEntries(figures.clients.map((row) => [row.client, row])),
    shares: figures.now.shares,
    backend: backend(figures),
    cause: cause(figures),
    harm: harm(figures),
  };
}

const flood = { name: 'flood', every: 1 };
const paid = (name, every, more) => ({ name, class: 'paid', every, ...more });

describe("a class's due", () => {
  test.each([
    ['is by weight', { paid: { weight: 3 } }, [paid('a', 1)], 0.75],
    ['is no more than it asks', { paid: { weight: 3 } }, [paid('a', 10)], 0.25],
    ['counts each client', { paid: { weight: 2, weightPer: 'client' } }, [paid('a', 1), paid('b', 1)], 0.8],
    ['is all but the floor at a higher priority', { paid: { priority: 1 } }, [paid('a', 1)], 0.9],
    [
      'is the floor at a lower one, whatever the weight',
      { paid: { priority: -1, weight: 9 } },
      [paid('a', 1)],
      0.1,
    ],
    ['is what a higher priority asks', { paid: { priority: 1, weight: 0.1 } }, [paid('a', 4)], 0.625],
    ['is its reserve and its part of the rest', { paid: { capacity: { reserve: 2 } } }, [paid('a', 1)], 0.75],
    [
      'counts a group once',
      { paid: { weight: 2, weightPer: 'client' } },
      ['a', 'b', 'c'].map((name) => paid(name, 1, { group: ['acme'] })),
      2 / 3,
    ],
  ])('%s', (_title, classes, senders, due) => {
    const seen = watch({ classes }, [flood, ...senders]).classes;
    expect(seen.paid.due).toBeCloseTo(due, 1);
    expect(seen.paid.share).toBeCloseTo(due, 1);
    expect(seen.default.due).toBeCloseTo(1 - due, 1);
  });

  test.each([
    ['time', 80],
    ['cost', 133],
  ])('is measured in %s', (fairness, served) => {
    const seen = watch({ fairness, classes: { paid: {} } }, [
      flood,
      paid('a', 1, { work: fairness === 'time' ? 25 : 20 }),
    ]);
    expect(seen.classes.paid.share).toBeCloseTo(0.5, 1);
    expect(seen.classes.paid.served / served).toBeCloseTo(1, 1);
  });

  test('is above the share of a capped class, which says so', () => {
    const seen = watch({ classes: { paid: { weight: 3, capacity: { concurrency: 1 } } } }, [
      flood,
      paid('a', 1),
    ]);
    expect(seen.classes.paid).toMatchObject({
      due: 0.75,
      share: expect.closeTo(0.25),
      now: { capped: true },
    });
    expect(seen.classes.default.now.capped).toBe(false);
  });
});

describe('the verdicts', () => {
  const victim = { name: 'victim', every: 10 };
  const urgent = { classes: { paid: { priority: 1 } } };
  const starved = { classes: { paid: { weight: 0.1 } } };
  test.each([
    ['calm', {}, [victim], 'Nobody', 'Nobody'],
    ['a flood', {}, [victim, flood], 'flood', 'Only the noisy'],
    [
      'heavy requests',
      { fairness: 'time' },
      [victim, { name: 'heavy', every: 16, work: 100 }],
      'heavy',
      'Only the noisy',
    ],
    ['a starved class', starved, [flood, paid('shop', 10)], 'flood', 'shop'],
    ['a higher priority within its share', urgent, [paid('hooks', 3), victim], 'victim', 'Only the noisy'],
    ['a flood at a higher priority', urgent, [paid('hooks', 1), victim], 'hooks', 'victim'],
    ['a flood below a higher priority', urgent, [paid('hooks', 4), flood], 'flood', 'Only the noisy'],
    [
      'new keys',
      {},
      [{ name: 'key', every: 4, work: 40, rotate: true }],
      'Many clients in default',
      expect.stringMatching(/clients in default/),
    ],
    ['a dry run', { dryRun: true, limits: ['200/s'] }, [victim, flood], 'flood', 'Only the noisy'],
    [
      'a dry run with a busier client within its limit',
      { dryRun: true, classes: { paid: { limits: ['5/s'] } } },
      [flood, paid('over', 50)],
      'over',
      'Only the noisy',
    ],
    [
      'one client alone, over its limit',
      { limits: ['1/h'] },
      [{ name: 'alone', every: 1000 }],
      'alone',
      'Only the noisy',
    ],
    ['one client alone, over the capacity', {}, [flood], 'flood', 'Only the noisy'],
    [
      '150/s and 16/s, of 20/s',
      {},
      [
        { name: 'A', every: 7, work: 200 },
        { name: 'B', every: 62, work: 200 },
      ],
      'A',
      'B',
    ],
    [
      'two floods, each too much by itself',
      {},
      [flood, { name: 'lesser', every: 2 }],
      'flood and lesser',
      'Only the noisy',
    ],
    ['a flood that has ended', {}, [victim, { ...flood, until: 4000 }], 'Nobody', 'Nobody'],
    [
      'a client over its own cap',
      { classes: { paid: { perClient: { rate: '5/s' } } } },
      [victim, paid('capped', 20)],
      'capped',
      'Only the noisy',
    ],
    [
      'long requests that fill the slots',
      {},
      [
        { name: 'hog', every: 1, until: 3, work: 60_000 },
        { name: 'late', every: 1000 },
      ],
      'hog',
      'late',
    ],
    [
      "a colleague that spends the group's budget",
      { limits: [{ rate: '50/s', per: 'group' }] },
      [
        { name: 'outsider', every: 25 },
        { ...flood, group: ['acme'] },
        { name: 'mate', every: 97, group: ['acme'] },
      ],
      'flood',
      'mate',
    ],
  ])('%s', (_title, policy, senders, noisy, hurt) => {
    expect(watch(policy, senders)).toMatchObject({ cause: { headline: noisy }, harm: { headline: hurt } });
  });
});

describe('with short queues', () => {
  const policy = { queue: { depth: 1000, maxWait: '6s', target: 'auto' } };
  const light = { name: 'light', every: 101 };
  const overload = { headline: expect.stringMatching(/^Overload: [34]\d\d\/s served/), tone: 'warn' };

  test('a flood is an overload though few wait, and only its queue is short', () => {
    const seen = watch(policy, [light, flood], 6000);
    expect(seen.classes.default).toMatchObject({ now: { shortQueues: 1, short: false } });
    expect(seen.clients).toMatchObject({ flood: { short: 'client' }, light: { short: null } });
    expect(seen).toMatchObject({
      backend: overload,
      cause: { headline: 'flood' },
      harm: { headline: 'Only the noisy' },
    });
  });

  test('a crowd makes its class short, and those refused are hurt', () => {
    const seen = watch(policy, [{ name: 'key', every: 1, rotate: true }], 6000);
    expect(new Set(Object.values(seen.clients).map(({ short }) => short))).toEqual(new Set(['class']));
    expect(seen).toMatchObject({
      classes: { default: { now: { short: true } } },
      backend: overload,
      cause: { headline: 'Many clients in default' },
      harm: { headline: expect.stringMatching(/clients in default/) },
    });
  });

  test("a crowd in a group makes the group's queue short, and not its neighbour's", () => {
    const crowd = { name: 'key', every: 1, rotate: true, group: ['big'] };
    const { shares, clients } = watch(policy, [{ ...light, group: ['small'] }, crowd], 6000);
    expect(shares.groups.first).toMatchObject([
      { key: 'big', short: true },
      { key: 'small', short: false },
    ]);
    expect(new Set(Object.values(clients).map(({ short }) => short))).toEqual(new Set(['group', null]));
  });

  test("a client over its own cap has a short queue, which is not the backend's overload", () => {
    const { backend, clients } = watch({ ...policy, perClient: { concurrency: 1 } }, [flood], 6000);
    expect([backend.tone, clients.flood.short]).toEqual(['plain', 'client']);
  });

  test('an overload that has ended is not shown', () => {
    const { backend, clients } = watch(policy, [light, { ...flood, until: 4000 }]);
    expect([backend.tone, clients.flood.short]).toEqual(['plain', null]);
  });
});

test('shares go down the tree of groups', () => {
  const members = ['a', 'b', 'c', 'd'].map((name) => ({ name, every: 4, group: ['big'] }));
  const { shares, cause } = watch({}, [...members, { name: 'e', every: 8, group: ['small'] }]);
  const [big, small] = shares.groups.first;
  expect(cause.headline).toBe('4 clients in big');
  expect(small).toMatchObject({ key: 'small', noisy: 0, hurt: 0, due: expect.closeTo(125 / 400, 1) });
  expect(big.members.first.map(({ due }) => due)).toEqual(members.map(() => expect.closeTo(big.due / 4)));
});

test.each([
  [500, 'Failing: 50% of requests', 'Clients in paid'],
  [404, '200/s served', 'Nobody'],
])('half of the answers are a %i', (status, headline, hurt) => {
  const seen = watch({ classes: { paid: {} } }, [{ name: 'a', every: 10 }, paid('b', 10, { status })]);
  expect(seen).toMatchObject({ backend: { headline }, harm: { headline: hurt } });
});

test.each([
  [{ depth: 1000, maxWait: 600 }, 600],
  [{ depth: 120, maxWait: 10_000 }, 310],
])('the p99 under %o is a wait that happened', (queue, most) => {
  const { waitMs } = watch({ queue }, [flood]).classes.default;
  expect(waitMs).toBeLessThanOrEqual(most);
  expect(waitMs).toBeGreaterThan(most * 0.9);
});

test('a typed weight is read as meant, or refused', () => {
  expect(['0,5', ' .5 ', '0,125', '1e-9', '２'].map(parseWeight)).toEqual([0.5, 0.5, 0.125, 1e-9, 2]);
  for (const text of ['1/2', '1,000', '1 2', '0x10', '', '0', '-1', '1e10'])
    expect(parseWeight(text)).toBeTypeOf('string');
});

test('the YAML holds any class name', () => {
  const names = ['paid', 'null', 'True', '010', 'a: b # c'];
  const { classes } = parse(weightsAsYaml(names.map((name) => [name, 1e-9])));
  expect(classes).toEqual(Object.fromEntries(names.map((name) => [name, { weight: 1e-9 }])));
});

test('a percentage hides no refusal', () => {
  expect([0, 0.001, 0.5, 0.999, 1].map(percent)).toEqual(['0%', '<1%', '50%', '>99%', '100%']);
});
