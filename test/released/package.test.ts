import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { scratch } from '../support/cli.js';
import { typeCheck } from '../support/consumer.js';
import { expectNoneLost, fileOf, fixture, load } from './harness.js';

const ENTRIES = ['.', './fastify', './http', './p-queue', './client', './metrics', './admin', './redis'];

it('exports every released value', async () => {
  const exported = {};
  for (const entry of ENTRIES)
    exported[entry] = Object.entries(await load(entry)).map(([name, value]) => `${name} ${typeof value}`);
  expectNoneLost('exports.json', exported);
  expect(JSON.parse(readFileSync(fileOf('./package.json'), 'utf8')).name).toBe('fairlane');
});

it('compiles a program that uses every released type, member and option', async () => {
  const { $schema, ...policy } = parse(readFileSync(fixture('policies/every-key.yaml'), 'utf8'));
  const modules = {
    'consumer.ts': readFileSync(fixture('consumer.ts'), 'utf8'),
    'policy.ts': `
      import type { Policy } from 'fairlane';
      import type { FairlaneOptions } from 'fairlane/fastify';
      import type { MiddlewareOptions } from 'fairlane/http';
      export const policy: Policy = ${JSON.stringify(policy)};
      export const plugin: FairlaneOptions = ${JSON.stringify({ ...policy, store: undefined })};
      export const middleware: MiddlewareOptions = ${JSON.stringify({ ...policy, store: undefined })};`,
  };
  expect(await typeCheck(scratch(), modules)).toEqual({ code: 0, stdout: '', stderr: '' });
});

it('runs a released program: permits, refusals, stats and policy errors', async () => {
  const { createScheduler, ManualClock, PolicyError, RefusedError } = await load('.');
  const clock = new ManualClock();
  const policy = { capacity: { concurrency: 1 }, limits: [{ name: 'minute', rate: '6/min' }] };
  const scheduler = createScheduler(policy, { clock });
  const permit = await scheduler.acquire({ client: 'a', cost: 2 });
  expect(permit.limits).toMatchObject([
    { name: 'minute', count: 'cost', quota: 6, windowMs: 60_000, remaining: 4, resetMs: 20_000 },
  ]);
  const waiting = scheduler.run({ client: 'b' }, ({ signal, report }) => {
    report({ outcome: 'ok' });
    return signal.aborted;
  });
  expect(scheduler.stats()).toMatchObject({ queued: 1, running: 1, clients: 2, concurrency: 1 });
  permit.release({ cost: 6 });
  expect(await waiting).toBe(false);

  const refusal = await scheduler.run({ client: 'a' }, () => {}).catch((error) => error);
  expect(refusal).toBeInstanceOf(RefusedError);
  expect(refusal).toMatchObject({ name: 'RefusedError', reason: 'limit', status: 429, retryAfterMs: 10_000 });
  await clock.advance(10_000);
  expect(await scheduler.run({ client: 'a' }, () => 'served')).toBe('served');
  expect(scheduler.stats().classes).toMatchObject({
    default: { weight: 1, queued: 0, running: 0, served: 3, refused: 1, wouldRefuse: 0 },
  });
  expect(() => scheduler.update({ capacity: { concurrency: -1 } })).toThrow(PolicyError);
  await scheduler.close({ timeout: '1s' });
  await expect(scheduler.acquire({ client: 'c' })).rejects.toMatchObject({ reason: 'closing', status: 503 });
});
