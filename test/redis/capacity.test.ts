import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { deviation } from '../core/harness.js';
import { eventually } from '../support/http.js';
import { startFleet } from './capacity-harness.js';

vi.setConfig({ testTimeout: 60_000 });

const ALL = [0, 1, 2];
const RATE = { capacity: { rate: '300/s' } };

/** A busy machine can make any one window fall short. None may ever be over, as `expectAtMostRate` checks. */
const inSomeWindow = (fleet, check) =>
  vi.waitFor(async () => check(await fleet.measure()), { timeout: 30_000, interval: 1 });

function expectAtMostRate({ backend }, start) {
  const burst = 30 + ALL.length;
  expect(backend.seen.length).toBeLessThan(burst + 1.05 * 0.3 * (performance.now() - start));
}

test('one gateway gets all of 300/s, and a weight changed at another reaches it', async (context) => {
  const fleet = await startFleet(context, { ...RATE, classes: { paid: { weight: 4 } } });
  const start = performance.now();
  fleet.load('flood', [1], 60);
  await sleep(500);
  await inSomeWindow(fleet, (rate) => expect(deviation(rate(), 300)).toBeLessThan(0.05));
  expectAtMostRate(fleet, start);

  await fetch(`${fleet.admins[0]}/api/classes/paid`, { method: 'PATCH', body: '{"weight":7}' });
  await eventually(async () => {
    for (const place of ALL)
      expect((await fleet.statsOf(place)).classes.paid).toMatchObject({ weight: 7, policyWeight: 4 });
  });
});

test('a client that floods three gateways gets what one that floods one does', async (context) => {
  const fleet = await startFleet(context, RATE);
  const start = performance.now();
  fleet.load('spread', ALL, 30);
  fleet.load('single', [0], 30);
  const light = fleet.load('light', ALL, 1, 200);
  await sleep(500);
  await inSomeWindow(fleet, (rate) => {
    expect(deviation(rate('spread'), rate('single'))).toBeLessThan(0.25);
    expect(deviation(rate(), 300)).toBeLessThan(0.05);
  });
  expect(new Set(light)).toEqual(new Set([200]));
  expectAtMostRate(fleet, start);
});

test.for([5, 2])('three gateways keep to %d slots, and each gets some', async (concurrency, context) => {
  const fleet = await startFleet(context, { capacity: { concurrency } }, 20);
  const statuses = ALL.map((place) => fleet.load(`client${place}`, [place], 10));
  await sleep(2500);
  await eventually(() => expect(Math.min(...statuses.map(({ length }) => length))).toBeGreaterThan(20));
  expect(fleet.backend.mostRunning).toBe(concurrency);
});
