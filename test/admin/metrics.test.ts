import Fastify from 'fastify';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { metrics } from '../../src/adapters/metrics/index.js';
import { publish, textOf } from '../../src/adapters/metrics/publish.js';
import { sample } from '../../src/adapters/metrics/readings.js';
import admin from '../../src/admin/index.js';
import { createScheduler } from '../../src/index.js';

const linesOf = (text) => `${text}`.split('\n').filter(Boolean);

test('a scrape of many classes has the lines that prom-client writes', async () => {
  const classes = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`c${index}`, {}]));
  const scheduler = createScheduler({ classes });
  const app = Fastify().register(admin, { scheduler });
  onTestFinished(() => app.close());
  await scheduler.run({ client: 'a', class: 'c199' }, () => {});
  const registry = new Registry();
  metrics(scheduler, registry);

  const { body, headers } = await app.inject('/metrics');
  expect(body).toContain('fairlane_service_seconds_count{class="c199"} 1\n');
  expect(linesOf(body)).toEqual(linesOf(await registry.metrics()));
  expect(headers['content-type']).toBe(registry.contentType);
});

test('a long scrape lets other work run, and escapes its labels', async () => {
  let hasRun = false;
  function* read() {
    setImmediate(() => {
      hasRun = true;
    });
    for (let index = 0; index < 5000; index++) yield sample(Number(hasRun), { name: `"é\\\n${index}` });
  }
  const readings = [{ name: 'ran', type: 'gauge', help: 'Whether it has.', read }];
  const registry = new Registry();
  publish(readings, registry);
  for (const scrape of [() => textOf(readings), () => registry.metrics()]) {
    hasRun = false;
    expect(linesOf(await scrape()).at(-1)).toBe(String.raw`fairlane_ran{name="\"é\\\n4999"} 1`);
  }
});
