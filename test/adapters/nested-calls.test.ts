import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import express from 'express';
import { expect, test } from 'vitest';
import fairlane from '../../src/adapters/fastify/index.js';
import { middleware } from '../../src/adapters/middleware/index.js';
import { createScheduler, ManualClock } from '../../src/index.js';
import { fastifyApp } from '../support/fronts.js';
import { eventually, listen, send } from '../support/http.js';

const policy = { capacity: { concurrency: 8 }, queue: { maxWait: '2s' } };
const APPS = {
  async plugin(handler) {
    const app = fastifyApp();
    await app.register(fairlane, policy);
    app.post('/', () => handler(app.fairlane));
    return app.start();
  },
  middleware(handler) {
    const fair = middleware(policy);
    const answer = async (_request, response) => response.send(await handler(fair.scheduler));
    return listen(http.createServer(express().use(fair, express.json(), answer)));
  },
};

test.each(Object.entries(APPS))('handlers in the %s that await run all finish', async (_name, start) => {
  let started = 0;
  const url = await start(async (scheduler) => {
    started++;
    await eventually(() => expect(started).toBeGreaterThanOrEqual(8));
    return scheduler.run({ client: 'job' }, () => sleep(5, 'done'));
  });
  const post = () =>
    send(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' });
  const answers = await Promise.all(Array.from({ length: 32 }, post));
  expect(answers.map(({ text }) => text)).toEqual(Array(32).fill('done'));
});

/** `work` takes 100 ms, and `most` is how many did so at once. */
function library(given) {
  const clock = new ManualClock();
  const scheduler = createScheduler(given, { clock });
  const state = { clock, scheduler, now: 0, most: 0, starts: [] };
  state.run = (task) => scheduler.run({ client: 'a' }, task);
  state.work = async () => {
    state.starts.push(clock.now());
    state.most = Math.max(state.most, ++state.now);
    await clock.sleep(100);
    state.now--;
  };
  return state;
}

test.each([{ capacity: { concurrency: 2 } }, { perClient: { concurrency: 2 } }])(
  'tasks that await others, three deep, finish within %j',
  async (given) => {
    const state = library(given);
    const { clock, scheduler, run, work } = state;
    const withPermit = async () => {
      const permit = await scheduler.acquire({ client: 'a' });
      await work();
      permit.release();
    };
    const outer = async () => {
      await clock.sleep(1);
      await Promise.all([run(work).finally(() => {}), run(() => run(work)), withPermit()]);
    };
    const all = Promise.all([1, 2, 3, 4].map(() => run(outer)));
    await clock.advance(1000);
    expect([state.starts.length, state.most, clock.pending]).toEqual([12, 2, 0]);
    expect(scheduler.stats()).toMatchObject({ running: 0, queued: 0 });
    await all;
  },
);

test('a request that is not awaited waits for its own turn', async () => {
  const { clock, run, work, starts } = library({ capacity: { concurrency: 1 } });
  run(() => {
    run(work)
      .catch(() => {})
      .finally(() => {});
    return work();
  });
  await clock.advance(1000);
  expect(starts).toEqual([0, 100]);
});

test('a request in a lent slot keeps to the rate, and inherits the slot if its caller gives up', async () => {
  const { clock, run, work, starts } = library({ capacity: { concurrency: 1, rate: '20/s', burst: 1 } });
  run(() => Promise.race([run(work), clock.sleep(60)]));
  run(work);
  await clock.advance(1000);
  expect(starts).toEqual([50, 150]);
});
