import { expect, test, vi } from 'vitest';
import { setupServers } from './virtual.js';

vi.mock('undici', () => import('./virtual-undici.js'));

// A request takes 20 ms unless it says otherwise, so a slot serves 50 a second.

const slowestOf = (requests, name) =>
  Math.max(...requests.filter(({ client }) => client === name).map(({ took }) => took));

test.each(['dead', 'frozen'])(
  'an automatic cap follows one of three servers that is %s and returns',
  async (state) => {
    const world = setupServers(1, [4, 4, 4], { capacity: { concurrency: 'auto' } }, { hasCaps: false });
    const [{ check }] = world.gateways;
    const expectServed = async (rate) => {
      const from = world.started.length;
      const served = await world.measure(5000);
      expect(served()).toBeGreaterThan(0.9 * rate);
      expect(served('victim')).toBeCloseTo(10, 0);
      expect(slowestOf(world.started.slice(from), 'victim')).toBeLessThan(100);
    };
    world.load('flood', [0], 800);
    world.load('victim', [0], 10);
    await world.measure(10_000);
    await expectServed(600);
    world.servers[0].state = state;
    await world.measure(6000);
    check(0, 'bad');
    await world.measure(3000);
    await expectServed(400);
    await world.measure(20_000);
    await expectServed(400);
    world.servers[0].state = 'up';
    check(0, undefined);
    await world.measure(15_000);
    await expectServed(600);
  },
);

test.each([true, false])(
  'room is kept for quick requests when a server is down, with caps %s',
  async (hasCaps) => {
    const world = setupServers(
      1,
      [4, 4, 4],
      { fairness: 'time', ...(!hasCaps && { capacity: { concurrency: 12 } }) },
      { hasCaps },
    );
    world.load((number) => `slow${number % 20}`, [0], 10, { ms: 2000 });
    world.load('quick', [0], 10);
    await world.measure(15_000);
    world.gateways[0].check(0, 'bad');
    await world.measure(5000);
    const from = world.started.length;
    expect((await world.measure(10_000))('quick')).toBeCloseTo(10, 0);
    expect(slowestOf(world.started.slice(from), 'quick')).toBeLessThan(100);
  },
);

test('a class keeps its reserve when the servers’ slots shrink', async () => {
  const world = setupServers(1, [4, 4], {
    capacity: { concurrency: 8 },
    classes: { vip: { capacity: { reserve: 2 } } },
  });
  world.load('flood', [0], 20, { ms: 1000 });
  await world.measure(1500);
  world.servers[0].state = 'frozen';
  await world.measure(2000);
  world.gateways[0].check(0, 'bad');
  await world.measure(2000);
  for (const _ of [1, 2]) world.send(0, 'vip', { class: 'vip' });
  await world.measure(100);
  expect(world.started.filter(({ client }) => client === 'vip').map(({ took }) => took)).toEqual([20, 20]);
});

test('a dry run holds nothing back for the servers’ caps', async () => {
  const world = setupServers(1, [1, 1], { dryRun: true });
  for (let sent = 0; sent < 6; sent++) world.send(0, 'a', {});
  expect(world.peaks()).toEqual([3, 3]);
});

test('under an automatic cap the room for quick requests outlasts a frozen server', async () => {
  const world = setupServers(
    1,
    [4, 4, 4],
    { fairness: 'time', capacity: { concurrency: 'auto' } },
    { hasCaps: false },
  );
  const [{ check }] = world.gateways;
  const expectServed = async (slots) => {
    const from = world.started.length;
    const served = await world.measure(20_000);
    const quick = world.started.slice(from).filter(({ client }) => client === 'quick');
    expect(2 * (served() - served('quick'))).toBeGreaterThan(0.7 * slots);
    expect(quick.filter(({ took }) => took < 100).length).toBeGreaterThan(0.9 * 200);
  };
  world.load('quick', [0], 10);
  world.load(
    (number) => `slow${number % 20}`,
    [0],
    10,
    (number) => ({ ms: 1500 + ((number * 617) % 1000) }),
  );
  await world.measure(60_000);
  await expectServed(12);
  world.servers[0].state = 'frozen';
  await world.measure(6000);
  check(0, 'bad');
  await world.measure(40_000);
  await expectServed(8);
  world.servers[0].state = 'up';
  check(0, undefined);
  await world.measure(60_000);
  await expectServed(12);
});
