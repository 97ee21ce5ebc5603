import PQueue from 'p-queue';
import { expect, test } from 'vitest';
import fairlane from '../../src/adapters/fastify/index.js';
import { fairQueue } from '../../src/adapters/p-queue/index.js';
import { createScheduler } from '../../src/index.js';
import { fastifyApp } from '../support/fronts.js';

const typo = { client: 'a', wieght: 2 };
const queue = () => new PQueue({ queueClass: fairQueue() });

test.each(
  Object.entries({
    run: (scheduler) => scheduler.run(typo, () => {}),
    acquire: (scheduler) => scheduler.acquire(typo),
    report: (scheduler) => scheduler.run({ client: 'a' }, ({ report }) => report({ wieght: 2 })),
    release: async (scheduler) => (await scheduler.acquire({ client: 'a' })).release({ wieght: 2 }),
    add: () => queue().add(() => {}, typo),
    sizeBy: async () => queue().sizeBy(typo),
  }),
)('%s names a field that it does not know, and holds no slot', async (_name, call) => {
  const scheduler = createScheduler();
  await expect(call(scheduler)).rejects.toThrow(/unknown field "wieght"/);
  expect(scheduler.stats().running).toBe(0);
});

test("so do identify and a route's config", async () => {
  const app = fastifyApp();
  await app.register(fairlane, { identify: () => typo });
  expect(() => app.get('/a', { config: { fairlane: { wieght: 2 } } }, () => '')).toThrow(/wieght/);
  expect((await app.inject('/')).json().message).toMatch(/identify.*unknown field "wieght"/);
});
