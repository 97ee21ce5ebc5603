import { expect, it } from 'vitest';
import { Timings } from '../../src/core/capacity/slow/timings.js';

const clientOf = (key) => ({ running: 0, key, timings: undefined, serviceMs: undefined });

it.each([1, 4, 200])('%i requests that are noted while they run teach their true time', (count) => {
  const timings = new Timings();
  const client = clientOf('a');
  const lessons = Array.from({ length: count }, () => timings.lessonFor(client, 'report'));
  for (const ms of [100, 400]) for (const lesson of lessons) lesson.warn(ms);
  for (const lesson of lessons) lesson.teach(1000);
  expect(timings.expect(client, 'report')).toBeCloseTo(1000);
  expect(timings.expect(clientOf('stranger'), 'report')).toBeCloseTo(1000);
});
