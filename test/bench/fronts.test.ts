import { expect, onTestFinished, test, vi } from 'vitest';
import { fairness } from '../../bench/fairness.js';
import { FRONTS } from '../../bench/fronts.js';
import { missingNote } from '../../bench/programs.js';
import { withRig } from '../../dist/sim/live/trial.js';
import { startBackend } from '../../src/sim/live/backend.js';
import { noFront } from '../../src/sim/live/front.js';
import { program } from '../support/programs.js';

vi.mock('../../bench/programs.js', { spy: true });

test.for(Object.keys(FRONTS))('%s starts, and passes requests on', async (name, context) => {
  const front = FRONTS[name];
  if (front.program) program(front.program, context);
  const backend = await startBackend({ slots: 4, backlog: 16 });
  onTestFinished(backend.close);
  const { url, close } = await front.start(backend.url, 4);
  onTestFinished(close);
  const ask = async (headers) => {
    const response = await fetch(url, { headers });
    return [response.status, await response.text()];
  };
  expect(await ask({ 'x-key': 'a', 'x-work-ms': '1' })).toEqual([200, 'done\n']);
  expect(await ask({ 'x-key': 'b', 'x-work-ms': '1', 'x-plan': 'gold' })).toEqual([200, 'done\n']);
  expect(await ask({ 'x-key': 'c', 'x-work-ms': 'no' })).toEqual([400, expect.stringContaining('x-work-ms')]);
});

test('a missing program is skipped with its note, and the rest run', async () => {
  vi.mocked(missingNote).mockReturnValueOnce('how to install it');
  const options = {
    front: ['nginx', 'nothing'],
    scenario: ['alone'],
    prime: 0,
    warmUp: 0,
    duration: 50,
    seed: 1,
  };
  const { met, json, text } = await fairness(options);
  expect(met).toBe(true);
  expect(json).toMatchObject({ runs: [{ front: 'nothing' }], skipped: ['how to install it'] });
  expect(text((_, words) => words)).toContain('Skipped: how to install it');
});

test('a round finds none of the work of the one before', async () => {
  const round = (workMs, warmUpMs, measureMs) => ({
    groups: [{ name: 'g', rate: 100, workMs }],
    warmUpMs,
    measureMs,
  });
  const { groups } = await withRig({ backend: { slots: 1, backlog: 0 } }, noFront, async (play) => {
    await play(round(600_000, 200, 50));
    return play(round(0, 0, 300));
  });
  expect(groups.g.served).toBeGreaterThan(0);
  expect(groups.g.failed).toBe(0);
});
