import { getEventListeners } from 'node:events';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { createScheduler, ManualClock, RefusedError } from '../../src/index.js';
import { holds, int, maybe, record } from './driver.js';
import { LAST_ARRIVAL, traffic } from './traffic.js';

const closings = maybe(record({ at: int(0, LAST_ARRIVAL), timeout: fc.constantFrom(0, 30, 1e9) }));
const TASK_ERROR = new Error('the task failed');

/** The three ways in which a caller does its work. */
const STYLES = [
  (scheduler, request, work) => scheduler.run(request, async ({ report }) => report(await work())),
  (scheduler, request, work) => scheduler.run(request, () => work().then(() => Promise.reject(TASK_ERROR))),
  async (scheduler, request, work) => {
    const permit = await scheduler.acquire(request);
    permit.release(await work());
    permit.release();
  },
];

it('every request ends exactly once, and leaves no slot, timer or listener', async () => {
  const property = fc.asyncProperty(traffic, closings, async ({ policy, updates, requests }, closing) => {
    const clock = new ManualClock();
    const scheduler = createScheduler(policy, { clock });
    const neverAborted = new AbortController();

    const call = async ({ at, client, group, cls, cost, trueCost, work, patience }, index) => {
      await clock.sleep(at);
      const controller = patience === undefined ? neverAborted : new AbortController();
      const { signal } = controller;
      const cancel = patience === undefined ? undefined : clock.setTimer(() => controller.abort(), patience);
      const request = {
        client,
        group,
        class: cls in scheduler.stats().classes ? cls : 'default',
        cost,
        signal,
      };
      let runs = 0;
      const error = await STYLES[index % STYLES.length](scheduler, request, async () => {
        runs++;
        await clock.sleep(work);
        return { cost: trueCost };
      }).catch((thrown) => thrown);
      cancel?.();
      return { signal, error, runs: () => runs };
    };

    for (const update of updates) clock.setTimer(() => scheduler.update(update.policy), update.at);
    const closed =
      closing && clock.sleep(closing.at).then(() => scheduler.close({ timeout: closing.timeout }));
    const results = [];
    Promise.all([Promise.all(requests.map(call)), closed]).then(([all]) => results.push(...all));
    // No further than needed, or a timer that was left behind would fire and be gone.
    await clock.advance(LAST_ARRIVAL);
    while (results.length === 0 && clock.now() < 2000) await clock.advance(10);

    expect(results).toHaveLength(requests.length);
    expect(scheduler.stats()).toMatchObject({ queued: 0, running: 0 });
    expect(clock.pending).toBe(0);
    for (const { signal, error, runs } of results) {
      const ran = error === undefined || error === TASK_ERROR;
      expect(ran || error instanceof RefusedError || error === signal.reason).toBe(true);
      expect(runs()).toBe(ran ? 1 : 0);
      expect(getEventListeners(signal, 'abort')).toHaveLength(0);
    }
  });
  await holds(property, 100);
});
