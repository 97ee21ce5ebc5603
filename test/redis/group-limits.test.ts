import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { ALGORITHMS } from '../core/limits-harness.js';
import { eventually } from '../support/http.js';
import { startRedis } from '../support/redis.js';
import { outcomeOf, quietWarnings, schedulerOn } from './limits-harness.js';

/** So long that no edge or refill falls within a test. */
const limitOf = (per, amount, more = {}) => ({ name: per, per, rate: `${amount}/87600h`, ...more });
const member = (client, more = {}) => ({ client, group: 'org', ...more });
const served = (outcomes) => outcomes.filter((outcome) => outcome === 'served').length;
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));

async function setup(context, limits, size = 1) {
  const redis = await startRedis(context);
  const gateways = Array.from({ length: size }, () => schedulerOn(redis.url, { limits }));
  return { redis, gateways, gateway: gateways[0] };
}

/** What remains of each limit, by a request that costs nothing. */
async function remaining(gateway, request) {
  const permit = await gateway.acquire({ ...request, cost: 0 });
  permit.release();
  return permit.limits.map((limit) => limit.remaining);
}

describe.each(ALGORITHMS)('a %s per group', (algorithm) => {
  it('is exact at three gateways, and a request that it refuses costs its client nothing', async (context) => {
    const limits = [limitOf('group', 20, { algorithm }), limitOf('client', 50, { algorithm })];
    const { gateways } = await setup(context, limits, 3);
    const outcomes = await times(80, (n) => outcomeOf(gateways[n % 3], member(`user${n % 2}`)));
    expect(served(outcomes)).toBe(20);
    await eventually(async () => {
      const left = await times(2, (n) => remaining(gateways[0], member(`user${n}`)));
      expect([left[0][0], left[0][1] + left[1][1]]).toEqual([0, 80]);
    });
  });
});

it("keeps a client's refused flood off its group's budget", async (context) => {
  const { gateway } = await setup(context, [limitOf('client', 2), limitOf('group', 4)]);
  const flood = times(50, () => outcomeOf(gateway, member('flood')));
  const colleague = times(2, () => outcomeOf(gateway, member('colleague')));
  expect([served(await flood), served(await colleague)]).toEqual([2, 2]);
});

it('keeps a group apart from a client of its name, and from other groups', async (context) => {
  const { gateway } = await setup(context, [limitOf('group', 1)]);
  const requests = [member('a'), member('a'), { client: 'org' }, { client: 'org' }];
  requests.push(member('a', { group: 'other' }), member('b', { group: ['org', 'team'] }));
  const outcomes = [];
  for (const request of requests) outcomes.push(await outcomeOf(gateway, request));
  expect(outcomes).toEqual(['served', 'limit', 'served', 'limit', 'served', 'limit']);
});

it("remembers a group's refusal until a colleague's refund", async (context) => {
  const { gateway, redis } = await setup(context, [limitOf('client', 9), limitOf('group', 5)]);
  const permit = await gateway.acquire(member('a', { cost: 5 }));
  expect(await outcomeOf(gateway, member('b'))).toBe('limit');
  // Redis would now let it pass, so this refusal is the remembered one.
  const [key] = await redis.client.keys('*:group:cost:*');
  await redis.client.hset(key, 'tokens', 1);
  expect(await outcomeOf(gateway, member('b'))).toBe('limit');
  permit.release({ cost: 2 });
  expect(await outcomeOf(gateway, member('b'))).toBe('served');
  expect(await remaining(gateway, member('a'))).toEqual([7, 3]);
});

it("sees a colleague's refund at another gateway within a second", async (context) => {
  const { gateways } = await setup(context, [limitOf('group', 5)], 2);
  const permit = await gateways[0].acquire(member('a', { cost: 5 }));
  expect(await outcomeOf(gateways[1], member('b'))).toBe('limit');
  permit.release({ cost: 2 });
  await sleep(1100);
  expect(await outcomeOf(gateways[1], member('b'))).toBe('served');
});

it("tells a burst the group's wait, and not one that the burst itself caused", async (context) => {
  const { gateway } = await setup(context, [limitOf('client', 2), { per: 'group', rate: '1/min' }]);
  await outcomeOf(gateway, member('a'));
  const waits = await times(6, () => gateway.acquire(member('b')).catch((error) => error.retryAfterMs));
  expect(Math.max(...waits)).toBeLessThanOrEqual(60_000);
  expect(await outcomeOf(gateway, { client: 'b' })).toBe('served');
});

it.for([
  { client: 1, group: 5, left: [0, 4, 6] },
  { client: 5, group: 1, left: [4, 0, 6] },
])('spends on no dry limit when one is over, with $client for the client', async (row, context) => {
  const dry = { dryRun: true };
  const enforced = limitOf('group', 9, { name: 'enforced' });
  const limits = [limitOf('client', row.client, dry), limitOf('group', row.group, dry), enforced];
  const { gateway } = await setup(context, limits);
  for (let sent = 0; sent < 3; sent++) expect(await outcomeOf(gateway, member('a'))).toBe('served');
  expect(await remaining(gateway, member('a'))).toEqual(row.left);
});

it('gives both steps back for a request that is refused while Redis is asked', async (context) => {
  const { gateways } = await setup(context, [limitOf('client', 3), limitOf('group', 5)], 2);
  const outcome = outcomeOf(gateways[0], member('a'));
  await gateways[0].close({ timeout: 0 });
  const spent = (await outcome) === 'served' ? 1 : 0;
  expect(await remaining(gateways[1], member('a'))).toEqual([3 - spent, 5 - spent]);
});

it("gives the client's step back if the group's fails, and goes on from the local balance", async (context) => {
  quietWarnings();
  const { gateway, redis } = await setup(context, [limitOf('client', 9), limitOf('group', 2)]);
  await outcomeOf(gateway, member('a'));
  const [[group], [client]] = await times(2, (n) => redis.client.keys(n ? '*}:cost:*' : '*}:group:*'));
  await redis.client.set(group, 'not a hash');
  expect(await outcomeOf(gateway, member('a'))).toBe('served');
  expect(await outcomeOf(gateway, member('b'))).toBe('limit');
  await eventually(async () => expect(Math.floor(await redis.client.hget(client, 'tokens'))).toBe(8));
});
