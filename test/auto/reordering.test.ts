import { expect, test } from 'vitest';
import { Flights } from '../../src/core/capacity/flights.js';

test('like answers that swap places on the way are not taken for slots of the backend', () => {
  const flights = new Flights();
  flights.configure(true, { min: 1, max: Infinity });
  const client = { key: 'a', running: 0, timings: undefined, serviceMs: undefined };
  const load = (running) => ({ running, kept: 0, waiting: 0, hasSlow: false });
  const started = Array.from({ length: 60 }, (_, index) => flights.start(client, '', load(index + 1), 0));
  // As when many connections open at once: the last to start ends first.
  for (let running = 59; running >= 0; running--) {
    const now = 160 - running;
    flights.end(started[running], 'ok', load(running), now);
    flights.room.refresh(now);
  }
  expect(flights.room.stalls.proven).toBe(1);
});
