import { describe, expect, test } from 'vitest';
import { STANDING_QUEUES, standingQueue } from '../../bench/standing-queues.js';

// `npm run bench -- --part queues` has more seeds and sizes.

describe.each(Object.keys(STANDING_QUEUES))('the starter policy meets the targets of %s', (name) => {
  test.each([{}, { isFixed: true, time: 10 }, { isFixed: true, time: 0.1, size: 1 / 4 }])(
    'with %j',
    (variation) => {
      expect(standingQueue(name, variation, [1])).toMatchObject({ met: true });
    },
  );
});
