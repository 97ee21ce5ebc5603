import { describe, expect, it } from 'vitest';
import { running, setup, startTimes } from './harness.js';

describe("a client's first requests under fairness: time", () => {
  const policy = { capacity: { concurrency: 4 }, fairness: 'time', classes: { other: {} } };

  it('take every slot while nobody else is active', () => {
    expect(running(setup(policy).sendMany(9, 'a'))).toBe(4);
  });

  it('take half, over all classes, while not yet measured', () => {
    const { send, sendMany } = setup(policy);
    send('light');
    expect(running([...sendMany(3, 'a'), ...sendMany(3, 'a', { class: 'other' })])).toBe(2);
  });

  it('are not held under fairness: cost', () => {
    const { send, sendMany } = setup({ ...policy, fairness: 'cost' });
    send('light');
    expect(running(sendMany(9, 'a'))).toBe(3);
  });

  it.each([10, 2501, 60_000])('are no longer held once one has ended, after %i ms', async (work) => {
    const { clock, send, sendMany } = setup(policy);
    send('a', { work });
    await clock.advance(work);
    send('light');
    expect(running(sendMany(9, 'a', { work }))).toBe(3);
  });

  it('take the other half a second after the others have gone', async () => {
    const { clock, send, sendMany } = setup(policy);
    send('light', { work: 100 });
    const records = sendMany(4, 'a', { work: 5000 });
    await clock.advance(2000);
    expect(startTimes(records)).toEqual([0, 0, 1100, 1100]);
  });
});

describe('capacity.reserve', () => {
  it('keeps the last slots for clients that hold few', () => {
    const { sendMany } = setup({ capacity: { concurrency: 6, reserve: 2 } });
    expect(['a', 'b', 'c'].map((client) => running(sendMany(9, client)))).toEqual([4, 2, 0]);
  });

  it('gives a freed slot to one below an even share, and not to one above', async () => {
    const { clock, send, sendMany } = setup({ capacity: { concurrency: 4, reserve: 1 } });
    const heavy = sendMany(9, 'heavy', { work: 1000 });
    send('light');
    await clock.advance(500);
    expect(running(heavy)).toBe(3);
    expect(send('light').startedAt).toBe(500);
  });

  it('passes over a light client whose class waits for tokens, beside a heavy one of that class', async () => {
    const { clock, send, sendMany } = setup({
      capacity: { concurrency: 5, reserve: 3 },
      classes: { paced: { capacity: { rate: 1, burst: 2 } } },
    });
    sendMany(9, 'heavy', { class: 'paced', work: 5000 });
    const other = sendMany(9, 'other', { work: 5000 });
    const light = send('light', { class: 'paced' });
    await clock.advance(1500);
    expect(light.startedAt).toBe(1000);
    expect(running(other)).toBe(2);
  });

  it.each([1, 5])('of %i still serves a lone client on one slot', async (reserve) => {
    const { clock, sendMany } = setup({ capacity: { concurrency: 1, reserve } });
    const records = sendMany(3, 'a');
    await clock.advance(30);
    expect(startTimes(records)).toEqual([0, 10, 20]);
  });
});
