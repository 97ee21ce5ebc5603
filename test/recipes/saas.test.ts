import { expect, it } from 'vitest';
import { inVirtualTime, served, times } from './recipe.js';

const as = (key, options = {}) => ({ headers: { 'x-api-key': key }, ...options });

it('holds the free plan to 10 a second, 60 in any minute and 500 in any hour', () => {
  const { send, every } = inVirtualTime('saas.yaml');
  const seconds = every(1000, 3601, () => [{ sent: times(12, () => send('/v1/items', as('free'))) }]);
  const during = (from, to) => served(seconds.slice(from, to).flatMap(({ sent }) => sent));
  expect([during(0, 1), during(0, 60), during(0, 3600), during(3600, 3601)]).toEqual([10, 60, 500, 10]);
  expect(Math.max(...times(600, (second) => during(second, second + 60)))).toBe(60);
  const refusedBy = [0, 30, 1800].map((second) => seconds[second].sent[11].refusal.limit.name);
  expect(refusedBy).toEqual(['second', 'minute', 'hour']);
});

it('charges a report as ten requests, and a health check as none', () => {
  const { send, every } = inVirtualTime('saas.yaml');
  expect(served(every(1000, 60, () => send('/v1/reports', as('free', { method: 'POST' }))))).toBe(6);
  expect(served(times(100, () => send('/health', as('free'))))).toBe(100);
});

it('gives a pro customer four times the turns of each free one when the backend is full', () => {
  const { send, clock } = inVirtualTime('saas.yaml');
  const flood = (key, count) => times(count, () => send('/v1/items', as(key, { work: 100 })));
  const free = times(40, (i) => flood(`free-${i}`, 10));
  const pro = flood('example-pro-key-1', 100);
  clock.advanceSync(5900);
  // The first second goes to whoever came first, and to each new client's express turn.
  const later = (records) => records.filter(({ startedAt }) => startedAt >= 1200).length;
  const ratio = later(pro) / (later(free.flat()) / free.length);
  expect(ratio).toBeGreaterThan(3.5);
  expect(ratio).toBeLessThan(4.5);
});

it('gives an organisation with six keys the turns of one with a single key', () => {
  const { send, clock } = inVirtualTime('saas.yaml');
  const flood = (key, org) =>
    times(10, () => send('/v1/items', { headers: { 'x-api-key': key, 'x-org': org }, work: 500 }));
  const big = times(6, (i) => flood(`big-${i}`, 'big')).flat();
  const small = flood('small', 'small');
  clock.advanceSync(1100);
  // The first seven slots went to those who came first.
  expect([served(big) - 7, served(small)]).toEqual([7, 7]);
});

it("starts the provider's webhook at once while reports hold the other slots, but nobody else's", () => {
  const { send } = inVirtualTime('saas.yaml');
  const reports = times(20, (i) => send('/v1/reports', as(`free-${i}`, { method: 'POST', work: 5000 })));
  const hook = (from) => send('/webhooks/payments', { method: 'POST', from });
  expect([served(reports), served([hook('203.0.113.5')]), served([hook('198.51.100.5')])]).toEqual([7, 0, 1]);
});
