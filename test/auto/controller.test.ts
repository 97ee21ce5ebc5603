import { expect, test } from 'vitest';
import { Flights } from '../../src/core/capacity/flights.js';

/** Feeds a controller samples. `answer(level)` gives a request's time and outcome, and `states` has each state that it entered. */
function setup() {
  const flights = new Flights();
  flights.configure(false, { min: 1, max: Infinity });
  const { auto } = flights;
  const client = { running: 0, timings: undefined, serviceMs: undefined };
  const states = [auto.state];
  const running = [];
  let now = 0;
  const feed = (samples, callers, answer) => {
    for (let fed = 0; fed < samples; fed++) {
      while (running.length < Math.min(callers, auto.allowed)) {
        const [ms, outcome = 'ok'] = answer(running.length + 1);
        running.push({ flight: flights.start(client, '', now), endsAt: now + ms, outcome });
      }
      const isHeld = callers > running.length;
      const { flight, endsAt, outcome } = running.sort((a, b) => a.endsAt - b.endsAt).shift();
      now = endsAt;
      flights.end(flight, outcome, isHeld, now);
      if (auto.state !== states.at(-1)) states.push(auto.state);
    }
  };
  return { auto, states, feed };
}

const sharing =
  (slots, ms = 1000) =>
  (level) => [ms * Math.max(1, level / slots)];

function capped() {
  const world = setup();
  world.feed(600, 500, sharing(16));
  expect(world.auto.state).toBe('capped');
  world.states.splice(0, Infinity, 'capped');
  return world;
}

test('it stays open, and rises, while a higher level is as quick', () => {
  const { auto, states, feed } = setup();
  feed(2000, 500, sharing(Infinity));
  expect(states).toEqual(['open']);
  expect(auto).toMatchObject({ reason: 'room', isProven: false });
  expect(auto.cap).toBeGreaterThanOrEqual(500);
});

test('a higher level that is slower brings a probe, and then a cap just above the slots', () => {
  const { auto, states, feed } = setup();
  feed(600, 500, sharing(16));
  expect(states).toEqual(['open', 'probing', 'capped']);
  expect(auto).toMatchObject({ reason: 'queue', isProven: true, cap: expect.closeTo(20, -0.7) });
});

test('errors that a probe stops bring a cap at the last level that had none', () => {
  const { auto, states, feed } = setup();
  feed(1000, 500, (level) => [1000, level > 24 ? 'overload' : 'ok']);
  expect(states.slice(0, 3)).toEqual(['open', 'probing', 'capped']);
  expect(auto.cap).toBeGreaterThanOrEqual(24);
  expect(auto.cap).toBeLessThanOrEqual(26);
});

test('errors that a probe does not stop leave it open', () => {
  const { auto, states, feed } = setup();
  feed(200, 20, () => [1000]);
  feed(600, 20, () => [1000, 'overload']);
  expect(states).toEqual(['open', 'probing', 'open']);
  expect(auto.cap).toBe(32);
});

test('an outage with slow errors is not probed below a level that served, and leaves no ceiling', () => {
  const { auto, feed } = setup();
  feed(200, 16, () => [100]);
  const allowed = [];
  for (let fed = 0; fed < 300; fed++) {
    feed(1, 500, () => [2000, 'overload']);
    allowed.push(auto.allowed);
  }
  expect(Math.min(...allowed)).toBeGreaterThanOrEqual(12);
  feed(1000, 500, () => [100]);
  expect(auto).toMatchObject({ state: 'open', isProven: false });
  expect(auto.cap).toBeGreaterThanOrEqual(64);
});

test('a cap is probed when the backend shrinks', () => {
  const { auto, states, feed } = capped();
  feed(600, 500, sharing(4));
  expect(states).toEqual(['capped', 'probing', 'capped']);
  expect(auto.cap).toBeLessThanOrEqual(6);
});

test.each([
  ['the backend grows', 500, sharing(Infinity)],
  ['nobody waits any more', 4, sharing(16)],
])('a cap opens when %s', (_, callers, answer) => {
  const { auto, states, feed } = capped();
  feed(600, callers, answer);
  expect(states).toEqual(['capped', 'open']);
  expect(auto.isProven).toBe(false);
});

test('while nothing ends, one more is let in at growing intervals', () => {
  const { auto } = setup();
  const times = [32, 33, 34].map((running) => {
    const at = auto.silentAt;
    auto.letOneIn(running, at);
    return at;
  });
  expect(times).toEqual([1000, 3000, 6000]);
  expect(auto).toMatchObject({ allowed: 35, cap: 32 });
});

test.each([
  ['later requests were served', 30, 'capped'],
  ['nothing later was served, as in an outage', 0, 'open'],
])('a connection that was never accepted while %s', (_, later, state) => {
  const flights = new Flights();
  flights.configure(false, { min: 1, max: Infinity });
  const client = { running: 0, timings: undefined, serviceMs: undefined };
  const started = Array.from({ length: 8 + later }, () => flights.start(client, '', 0));
  for (const flight of started.slice(8, 10)) flights.end(flight, 'ok', true, 50);
  started[7].wasUnaccepted = true;
  flights.end(started[7], 'overload', true, 10_000);
  expect(flights.auto.state).toBe(state);
  expect(flights.auto.cap < 8).toBe(state === 'capped');
});
