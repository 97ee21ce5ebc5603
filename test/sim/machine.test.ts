import { expect, onTestFinished, test } from 'vitest';
import { parsePolicy } from '../../src/policy/parse.js';
import { POLL_HEADER, startBackend, WORK_HEADER } from '../../src/sim/live/backend.js';
import { Machine } from '../../src/sim/machine.js';
import { parseScenario } from '../../src/sim/scenario.js';
import { simulate } from '../../src/sim/simulate.js';

/** Sends `[time, work, usesSlot]` requests, and gives the time at which each ended: negative if it failed. */
function play(model, requests, act = () => {}) {
  const ends = [];
  let now = 0;
  const machine = new Machine({ slots: 1, backlog: Infinity, ...model }, (index, worked) => {
    ends[index] = worked ? now : -now;
  });
  const runTo = (time) => {
    while (machine.nextEnd < time) {
      now = machine.nextEnd;
      machine.advance(now);
    }
    now = time;
  };
  for (const [index, [time, work, usesSlot = true]] of requests.entries()) {
    runTo(time);
    machine.send(index, work, usesSlot, time);
  }
  act(machine);
  runTo(Infinity);
  return { ends, mostInside: machine.mostInside };
}

const HOUR = 3_600_000;
const at = (...times) => times.map((time) => [time, 10]);

// biome-ignore format: a case a line
test.each([
  ['shared processors slow all who are inside', { shared: true }, [[0, 100], [50, 10]], [110, 70], 2],
  ['but not while each has its own', { shared: true, slots: 2 }, [[0, 100], [50, 10]], [100, 60], 2],
  ['and take no more than the backlog', { shared: true, backlog: 1 }, at(1, 1, 1), [21, 21, -1], 2],
  ['a long poll neither waits for a slot nor takes one', {}, [[0, 10], [0, 50, false], [0, 10]], [10, 50, 20], 3],
  ['an overflow can hang', { backlog: 0, overflow: 'hang' }, at(0, 0), [10, -HOUR], 1],
  ['an outage fails those that come during it', { outages: [{ start: 5, stop: 20, share: 1, failAfter: 100 }] }, at(0, 5, 20), [10, -105, 30], 2],
  ['or its share of them', { outages: [{ start: 0, share: 0.5, failAfter: 0 }] }, at(0, 20, 40, 60), [10, -20, 50, -60], 1],
  ['or lets them hang', { outages: [{ start: 0, share: 1, failAfter: Infinity }] }, at(0), [-HOUR], 0],
])('%s', (_, model, requests, ends, mostInside) => {
  expect(play(model, requests)).toEqual({ ends, mostInside });
});

test('shared processors speed up when there are more, and count unfinished work', () => {
  const { ends } = play({ shared: true }, at(0, 0), (machine) => {
    expect(machine.workedMs(10)).toBe(10);
    machine.resize(2, 10);
  });
  expect(ends).toEqual([15, 15]);
});

test('a scenario counts polls as inside but not as work, and ends though requests hang with no timeout', () => {
  const backend = { slots: 1, outages: [{ start: '5s', failAfter: 'unlimited' }] };
  const clients = [{ name: 'polls', concurrency: 3, work: '2s', usesSlot: false }];
  const policy = parsePolicy({ timeouts: { response: 'unlimited' } });
  const report = simulate(parseScenario({ duration: '10s', backend, clients }, 'file'), policy);
  expect(report.backend).toEqual({ busy: 0, useful: 0, mostInside: 3 });
  expect(report.groups.polls).toMatchObject({ served: 9, failed: 3 });
});

test('an outage that never happens is an error', () => {
  const scenario = { duration: 10, backend: { outages: [{ start: 10 }] }, clients: [{ name: 'a', rate: 1 }] };
  expect(() => parseScenario(scenario, 'code')).toThrow(/outages.*must be before stop/);
});

test('the live model has polls and outages too', async () => {
  const outages = [{ start: 0, share: 0.5, failAfter: 5 }];
  const backend = await startBackend({ slots: 0, backlog: 0, shared: true, outages });
  onTestFinished(() => backend.close());
  const poll = { [WORK_HEADER]: '5', [POLL_HEADER]: '1' };
  const statuses = [];
  for (const headers of [poll, poll, { [WORK_HEADER]: '5' }])
    statuses.push((await fetch(backend.url, { headers })).status);
  expect(statuses).toEqual([200, 503, 503]);
});
