import { expect, test, vi } from 'vitest';
import { Booking } from '../../src/gateway/servers/booking.js';
import { setupServers } from './virtual.js';

vi.mock('undici', () => import('./virtual-undici.js'));

// A request takes 20 ms, so a slot serves 50 a second.

const leasesOf = ({ pool }) => pool.servers.map(({ lease }) => lease);

test.each([{}, { capacity: { concurrency: 9 } }])(
  'three gateways fill servers of 2 and 6, and a client gains nothing by using all three, with %j',
  async (policy) => {
    const fleet = setupServers(3, [2, 6], policy);
    fleet.load('wide', [0, 1, 2], 200);
    fleet.load('narrow', [0], 400);
    await fleet.measure(1000);
    const served = await fleet.measure(3000);
    expect(fleet.peaks()).toEqual([2, 6]);
    expect(served()).toBeGreaterThan(0.95 * 400);
    expect(served('narrow') / served()).toBeCloseTo(0.5, 1);
  },
);

test('a lower total holds, and is used', async () => {
  const fleet = setupServers(3, [2, 6], { capacity: { concurrency: 7 } });
  fleet.load('flood', [0, 1, 2], 200);
  await fleet.measure(1000);
  const served = (await fleet.measure(3000))();
  expect(served).toBeGreaterThan(0.95 * 350);
  expect(served).toBeLessThan(355);
});

test('a gateway with no slot of any server gets one for its first request', async () => {
  const fleet = setupServers(2, [2, 2]);
  fleet.load('flood', [0], 400);
  await fleet.measure(1000);
  expect(leasesOf(fleet.gateways[1])).toEqual([0, 0]);
  fleet.send(1, 'victim', {});
  expect((await fleet.measure(400))('victim')).toBeGreaterThan(0);
  expect(fleet.peaks()).toEqual([2, 2]);
});

test('a server that one gateway finds down goes to the other, and the shares stay equal', async () => {
  const fleet = setupServers(2, [4, 4]);
  fleet.load('a', [0], 400);
  fleet.load('b', [1], 400);
  await fleet.measure(1000);
  fleet.gateways[0].check(0, 'bad');
  await fleet.measure(1000);
  expect(fleet.gateways.map(leasesOf)).toEqual([
    [0, 4],
    [4, 0],
  ]);
  fleet.gateways[1].check(0, 'bad');
  await fleet.measure(1000);
  expect(fleet.gateways.map(leasesOf)).toEqual([
    [0, 2],
    [0, 2],
  ]);
  for (const gateway of fleet.gateways) gateway.check(0, undefined);
  await fleet.measure(500);
  expect(fleet.gateways.map(leasesOf).reduce((sum, [first]) => sum + first, 0)).toBe(1);
  expect(fleet.peaks()).toEqual([4, 4]);
});

test('a request that holds its gateway’s only slot moves to a server that the other has leased', async () => {
  const fleet = setupServers(2, [1, 1]);
  fleet.load('a', [0], 100);
  fleet.load('b', [1], 100);
  await fleet.measure(1000);
  fleet.servers[0].state = 'dead';
  await fleet.measure(1000);
  const served = await fleet.measure(6000);
  expect(Math.min(served('a'), served('b'))).toBeGreaterThan(10);
  expect([fleet.failed, fleet.peaks()]).toEqual([0, [1, 1]]);
});

test('what is stuck on a frozen server takes no slot of the other', async () => {
  const fleet = setupServers(2, [4, 4]);
  fleet.load('flood', [0, 1], 300);
  await fleet.measure(1000);
  fleet.servers[0].state = 'frozen';
  await fleet.measure(500);
  for (const gateway of fleet.gateways) gateway.check(0, 'bad');
  await fleet.measure(500);
  expect((await fleet.measure(3000))()).toBeGreaterThan(190);
});

test('caps hold while reloads reach the gateways one by one', async () => {
  const fleet = setupServers(2, [4, 4]);
  const { servers, gateways } = fleet;
  fleet.load('flood', [0, 1], 100, { ms: 300 });
  for (const listed of [[servers[1]], servers])
    for (const gateway of gateways) {
      await fleet.measure(1000);
      gateway.reload(listed);
    }
  await fleet.measure(11_000);
  expect([fleet.failed, fleet.peaks()]).toEqual([0, [4, 4]]);
  expect(gateways.map(leasesOf)).toEqual([
    [2, 2],
    [2, 2],
  ]);
});

test('without the store each has an even share, which the others keep for one that is cut off', async () => {
  const fleet = setupServers(2, [2, 6]);
  fleet.load('flood', [0], 600);
  await fleet.measure(3000);
  fleet.cut.add(1);
  await fleet.measure(3000);
  expect(fleet.gateways.map(leasesOf)).toEqual([
    [1, 3],
    [1, 3],
  ]);
  fleet.down = true;
  await fleet.measure(500);
  fleet.gateways[0].reload([fleet.servers[0], { ...fleet.servers[1], slots: 4 }]);
  expect(leasesOf(fleet.gateways[0])).toEqual([1, 2]);
});

test('a gateway that wakes with expired leases starts nothing on them', async () => {
  const fleet = setupServers(2, [2, 6], {}, { gateways: 1 });
  fleet.load('flood', [0, 1], 400);
  await fleet.measure(1000);
  fleet.pause(1, 3000);
  await fleet.measure(5000);
  expect(fleet.peaks()).toEqual([2, 6]);
});

test.each([8, undefined])(
  'a reserve keeps a slot at an idle gateway when a server is down, under a total of %s',
  async (concurrency) => {
    const fleet = setupServers(2, [4, 4], {
      capacity: { concurrency },
      classes: { vip: { capacity: { reserve: 2 } } },
    });
    for (const gateway of fleet.gateways) gateway.check(0, 'bad');
    await fleet.measure(500);
    fleet.load('flood', [0], 20, { ms: 5000 });
    await fleet.measure(1000);
    for (const place of [0, 1]) fleet.send(place, 'vip', { class: 'vip' });
    await fleet.measure(100);
    expect([fleet.started.map(({ waited }) => waited), fleet.peaks()]).toEqual([
      [0, 0],
      [0, 4],
    ]);
  },
);

test('a slow upload goes on when its gateway has no lease of its server, even a removed one', async () => {
  const fleet = setupServers(2, [2, 2]);
  const [, quiet] = fleet.gateways;
  fleet.load('flood', [0], 300);
  await fleet.measure(1000);
  const upload = new Booking(quiet.pool, false);
  upload.findServer(() => {});
  quiet.reload([fleet.servers[1]]);
  const goOn = vi.fn();
  upload.retakeSlot(goOn);
  expect([upload.server.state, goOn.mock.calls.length]).toEqual(['draining', 0]);
  await fleet.measure(500);
  expect(goOn).toHaveBeenCalledOnce();
  expect(upload.server.load + fleet.gateways[0].pool.servers[0].load).toBe(2);
  upload.leave();
  await fleet.measure(500);
  expect([quiet.pool.servers.length, leasesOf(fleet.gateways[0])]).toEqual([1, [2, 2]]);
});
