import { describe, expect, onTestFinished, test, vi } from 'vitest';
import fairlane from '../../src/adapters/fastify/index.js';
import { middleware } from '../../src/adapters/middleware/index.js';
import { ManualClock } from '../../src/core/api/manual-clock.js';
import { createScheduler, engineOf } from '../../src/core/api/scheduler.js';
import { logOverloads } from '../../src/http/overload-log.js';
import { fastifyApp } from '../support/fronts.js';
import { eventually, gatewayFor, holding, send } from '../support/http.js';

test('an overload that flaps gets one line at its beginning and one at its end', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const clock = new ManualClock();
  const policy = { capacity: { concurrency: 1 }, queue: { maxWait: '3s', target: 'auto' } };
  const scheduler = createScheduler(policy, { clock });
  const warn = vi.fn();
  logOverloads(engineOf(scheduler), { warn });
  const pass = async (seconds, perTenth) => {
    for (let tenth = 0; tenth < 10 * seconds; tenth++) {
      for (let i = 0; i < perTenth; i++)
        scheduler.run({ client: 'a' }, () => clock.sleep(50)).catch(() => {});
      await clock.advance(100);
      vi.advanceTimersByTime(100);
    }
  };

  for (let spell = 0; spell < 3; spell++) {
    await pass(4, 6);
    await pass(4, 0);
    expect(engineOf(scheduler).classes.default.shortQueues).toBe(0);
  }
  expect(warn.mock.calls).toEqual([[{ class: 'default' }, expect.stringContaining('overload began')]]);
  await pass(10, 0);
  const { refused } = scheduler.stats().classes.default;
  expect(warn.mock.calls.slice(1)).toEqual([
    [
      { class: 'default', seconds: expect.toSatisfy((s) => s >= 19 && s <= 22), refused },
      expect.stringMatching(`^overload ended in class default: it lasted \\d+s, and ${refused} requests`),
    ],
  ]);
  await pass(4, 6);
  expect(warn).toHaveBeenCalledTimes(3);
});

test('an automatic cap gets a line when it has moved much, and at most one in 10 s', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const clock = new ManualClock();
  const scheduler = createScheduler({ capacity: { concurrency: 'auto' } }, { clock });
  const lines = [];
  const logAs = (level) => (fields, message) => lines.push({ level, ...fields, message });
  logOverloads(engineOf(scheduler), { info: logAs('info'), warn: logAs('warn') });
  const work = () => clock.sleep(50 * Math.max(1, scheduler.stats().running / 8));
  const loop = () => scheduler.run({ client: 'a' }, work).then(loop);
  for (let caller = 0; caller < 80; caller++) loop();

  await clock.advance(9000);
  expect(lines).toMatchObject([{ level: 'info', from: 32, cap: 64, reason: 'room' }]);
  for (let spell = 0; spell < 3; spell++) {
    vi.advanceTimersByTime(10_000);
    await clock.advance(10_000);
  }
  expect(lines.slice(1)).toMatchObject([{ level: 'warn', from: 64, reason: 'queue' }]);
  expect(lines[1].message).toMatch(/^the automatic cap fell from 64 to 1\d: more requests at once only made/);
});

describe('an overload is logged by', () => {
  const policy = { capacity: { concurrency: 1 }, queue: { maxWait: '600ms' }, timeouts: { drain: 0 } };

  async function floodUntilLogged(ask, lines) {
    const timer = setInterval(() => ask().catch(() => {}), 2);
    onTestFinished(() => clearInterval(timer));
    await eventually(() => expect(JSON.stringify(lines())).toContain('overload began in class default'));
    clearInterval(timer);
  }
  const runIn = (scheduler) => () => scheduler.run({ client: 'a' }, () => new Promise(() => {}));

  test('the gateway', async () => {
    const { url, logs } = await gatewayFor(holding().handler, policy);
    await floodUntilLogged(
      () => send(url),
      () => logs,
    );
  });

  test('the plugin', async () => {
    const app = fastifyApp();
    await app.register(fairlane, policy);
    await floodUntilLogged(runIn(app.fairlane), () => app.logs);
  });

  test('the middleware', async () => {
    const emit = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => emit.mockRestore());
    const { scheduler } = middleware(policy);
    onTestFinished(() => scheduler.close({ timeout: 0 }));
    await floodUntilLogged(runIn(scheduler), () => emit.mock.calls);
  });
});
