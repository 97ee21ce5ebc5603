import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { BATCH_MS } from '../../src/cluster/corrections.js';
import { ALGORITHMS, WINDOWS } from '../core/limits-harness.js';
import { startRedis } from '../support/redis.js';
import { onRedis, schedulerOn } from './limits-harness.js';

describe('charges with Redis', () => {
  it("go in one call for a payer's requests: on a timer, at the end and on close", async (context) => {
    const setup = await onRedis(context);
    const { engine, submit, advance } = setup({ limits: [{ rate: '10000/24h', algorithm: 'sliding-log' }] });
    const spent = async () =>
      Number(await setup.client.hget((await setup.client.keys('*:cost:*'))[0], 'total'));
    const tickets = [await submit(), await submit()];
    const calls = vi.spyOn(setup.client, 'fairlaneLimits');
    for (let total = 2; total <= 1000; total++) for (const one of tickets) engine.correctCost(one, total);
    expect(await spent()).toBe(2);
    advance(BATCH_MS);
    expect(await spent()).toBe(2000);
    expect(calls.mock.calls.filter(([, key]) => `${key}`.includes(':cost:'))).toHaveLength(1);

    engine.correctCost(tickets[0], 900);
    engine.end(tickets[0]);
    expect(await spent()).toBe(1900);
    engine.correctCost(tickets[1], 1500);
    await engine.sharing.close();
    expect(await spent()).toBe(2400);
  });

  it.for(WINDOWS)('count in a %s that the arrival has left', async (algorithm, context) => {
    const { engine, submit, advance } = (await onRedis(context))({ limits: [{ rate: '100/s', algorithm }] });
    const ticket = await submit();
    advance(5000);
    engine.correctCost(ticket, 41);
    engine.end(ticket);
    expect(engine.limitsOf(await submit())[0].remaining).toBe(59);
  });

  const SLOTS = 2;
  const cases = ALGORITHMS.flatMap((algorithm) => [
    [algorithm, 'client', 1, 1],
    [algorithm, 'group', 3, 2],
  ]);

  it.for(cases)('keep a %s per %s, on %i gateways, to %i more for each slot', async (given, context) => {
    const [algorithm, per, gateways, extra] = given;
    const { client } = await startRedis(context);
    await client.ping();
    client.setMaxListeners(0);
    const policy = { capacity: { concurrency: SLOTS }, limits: [{ rate: '5000/8760h', algorithm, per }] };
    const fleet = Array.from({ length: gateways }, () => schedulerOn(client, policy));
    let tokens = 0;
    // The bound is for requests that outlast a round trip. The ping's answer may come in one read with that to the last
    // charge, and be handled first, so the sleep must follow it.
    const task = async ({ charge }) => {
      await client.ping();
      await sleep(10);
      charge(490);
      tokens += 500;
    };
    const ends = fleet.flatMap((scheduler) =>
      Array.from({ length: 30 }, () =>
        scheduler.run({ client: 'a', group: 'acme', cost: 10 }, task).catch(({ reason }) => reason),
      ),
    );
    expect(new Set(await Promise.all(ends))).toEqual(new Set([undefined, 'limit']));
    expect(tokens).toBeGreaterThanOrEqual(5000);
    expect(tokens).toBeLessThanOrEqual(5000 + extra * gateways * SLOTS * 500);
  });
});
