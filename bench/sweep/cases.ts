import { starterPolicy } from '../../dist/config/starter.js';
import { parsePolicy } from '../../dist/policy/parse.js';
import { MINUTE, SECOND } from '../../dist/policy/units.js';
import { seededRandom } from '../../dist/sim/random.js';
import type { Report } from '../../dist/sim/results.js';
import { parseScenario, type Scenario } from '../../dist/sim/scenario.js';
import { simulate } from '../../dist/sim/simulate.js';
import { type Row, servedShare } from '../../dist/sim/tally.js';
import { sumOf } from '../../dist/util/sum.js';

/** A case sends about this many requests, and lasts at least this many times its longest work. */
const REQUESTS = 5000;
const ROUNDS = 40;
const MOST_REQUESTS = 20_000;
const LONGEST_WORK_MS = 5 * SECOND;
const SHORTEST_TIMEOUT_MS = SECOND;
/** Outages and polls take seconds however quick the work is, so a case that has them is at least this long. */
const EVENTFUL_MS = MINUTE;
/** What follows an outage is counted from this long after it. */
const RECOVERY_MS = 5 * SECOND;
const POLL_MS = 25 * SECOND;

/** The parts of the run between which a sender sends. One that is there throughout meets a gateway that has just started. */
const SPANS = { throughout: [0, 1], late: [1 / 3, 1], early: [0, 1 / 3] } as const;

const OUTAGES = {
  'quick errors': { failAfter: 0 },
  'slow errors': { failAfter: 2 * SECOND },
  'all hang': { failAfter: Infinity },
  'a fifth hang': { failAfter: Infinity, share: 0.2 },
};

interface Sender {
  name: string;
  /** How many clients share `load`. Senders of ever new keys count as one. */
  clients: number;
  rotates: boolean;
  /** How many slots it would keep busy, before the work changes. */
  load: number;
  workMs: number;
  distribution: string;
  burst: number;
  span: keyof typeof SPANS;
}

export interface Case {
  seed: number;
  slots: number;
  shared: boolean;
  backlog: number;
  overflow: 'fail' | 'hang';
  senders: Sender[];
  /** A caller gives up after this many times its longest mean work. */
  patience: number;
  /** Halfway, all work becomes this many times as long. */
  workChange: number;
  /** In the run's second quarter. */
  outage: keyof typeof OUTAGES | undefined;
  /** How many long polls are open in its second half. */
  polls: number;
}

const perMsOf = (senders: Sender[]): number => sumOf(senders, ({ load, workMs }) => load / workMs);

/** A backend of 1 to 200 slots, and one to four kinds of sender, from a fiftieth of its capacity to six times it. */
export function randomCase(seed: number): Case {
  const random = seededRandom(`sweep:${seed}`);
  const oneOf = <const T>(...items: T[]): T => items[Math.floor(random() * items.length)] as T;
  const between = (low: number, high: number): number => low * (high / low) ** random();
  const shared = random() < 0.4;
  const slots = Math.round(shared ? between(1, 64) : between(2, 200));
  const baseMs = between(2, 1000);
  const mostLoad = oneOf(0.2, 0.6, 3, 3);
  const senders = Array.from({ length: oneOf(1, 2, 2, 3, 4) }, (_, index): Sender => {
    const rotates = random() < 0.15;
    // The second sender is the likeliest flood.
    const part =
      index === 1
        ? between(mostLoad / 10, 2 * mostLoad)
        : between(0.02, index === 0 ? Math.min(mostLoad, 0.4) : mostLoad);
    return {
      name: `s${index + 1}`,
      clients: rotates ? 1 : oneOf(1, 1, 5, 30),
      rotates,
      load: slots * part,
      workMs: Math.min(LONGEST_WORK_MS, baseMs * oneOf(1, 1, 1, 3, 10, 100)),
      distribution: oneOf('constant', 'exponential', 'log-normal'),
      burst: oneOf(1, 1, 1, 8),
      span:
        index === 0 ? 'throughout' : oneOf('throughout', 'throughout', 'throughout', 'late', 'late', 'early'),
    };
  });
  const outage = random() < 0.2 ? oneOf(...(Object.keys(OUTAGES) as (keyof typeof OUTAGES)[])) : undefined;
  const polls = random() < 0.2 ? Math.round(between(10, 200)) : 0;
  if (outage || polls) {
    const stretch = Math.max(1, (EVENTFUL_MS * perMsOf(senders)) / REQUESTS);
    for (const sender of senders) sender.workMs = Math.min(LONGEST_WORK_MS, sender.workMs * stretch);
  }
  const backlog = shared ? Infinity : oneOf(Infinity, Infinity, 4 * slots, slots);
  return {
    seed,
    slots,
    shared,
    backlog,
    overflow: backlog < Infinity && random() < 0.3 ? 'hang' : 'fail',
    senders,
    patience: between(10, 100),
    workChange: oneOf(1, 1, 1, 1, 1 / 4, 4),
    outage,
    polls,
  };
}

function durationOf({ senders, outage, polls }: Case): number {
  const perMs = perMsOf(senders);
  const longestMs = Math.max(...senders.map(({ workMs }) => workMs));
  const ms = Math.min(MOST_REQUESTS / perMs, Math.max(REQUESTS / perMs, ROUNDS * longestMs));
  return outage || polls ? Math.max(ms, EVENTFUL_MS) : ms;
}

export function scenarioOf(one: Case): Scenario {
  const { seed, slots, shared, backlog, overflow, senders, patience, workChange, outage, polls } = one;
  const duration = durationOf(one);
  const half = duration / 2;
  const clients: object[] = senders.map(
    ({ name, clients: count, rotates, load, workMs, distribution, burst, span }) => ({
      name,
      count,
      rotate: rotates,
      rate: (SECOND * load) / workMs / count,
      work: { mean: workMs, distribution },
      burst,
      timeout: Math.max(SHORTEST_TIMEOUT_MS, patience * workMs * Math.max(1, workChange)),
      start: SPANS[span][0] * duration,
      stop: SPANS[span][1] * duration,
      request: { path: `/${name}` },
    }),
  );
  if (polls > 0) {
    const poll = { work: POLL_MS, usesSlot: false, retry: 'retry-after', request: { path: '/poll' } };
    clients.push({ name: 'polls', count: polls, concurrency: 1, start: half, stop: duration, ...poll });
  }
  const outages = outage ? [{ start: duration / 4, stop: half, ...OUTAGES[outage] }] : [];
  const backend = { slots, shared, backlog, overflow, outages };
  const warmUp = outage ? half + RECOVERY_MS : 0;
  const scenario = parseScenario({ duration, warmUp, seed, backend, clients }, 'code');
  if (workChange === 1) return scenario;
  // The two halves of an entry keep its name, which a file could not do, so that they are the same clients.
  scenario.clients = scenario.clients.flatMap((entry) => {
    const { stop = duration, usesSlot } = entry;
    if (!usesSlot || stop <= half) return entry;
    const work = entry.work.map((kind) => ({ ...kind, mean: kind.mean * workChange }));
    return [
      { ...entry, stop: half },
      { ...entry, start: half, work },
    ];
  });
  return scenario;
}

function describeSender(
  { name, clients, rotates, load, workMs, distribution, burst, span }: Sender,
  slots: number,
): string {
  const who = rotates ? 'new keys' : `${clients}x`;
  const what = `${Math.round((100 * load) / slots)}% of ${Number(workMs.toPrecision(2))} ms ${distribution}`;
  return `${name}: ${who} ${what}${burst > 1 ? ' in bursts' : ''}${span === 'throughout' ? '' : `, ${span}`}`;
}

export function describeCase(one: Case): string {
  const { slots, shared, backlog, overflow, senders, patience, workChange, outage, polls } = one;
  return [
    `${(durationOf(one) / SECOND).toFixed(1)} s`,
    `${slots} ${shared ? 'shared processors' : 'slots'}`,
    backlog < Infinity && `backlog ${backlog}, then they ${overflow}`,
    outage && `outage: ${outage}`,
    polls && `${polls} polls`,
    workChange !== 1 && `work becomes ${workChange}x`,
    `patience ${Math.round(patience)}x`,
    ...senders.map((sender) => describeSender(sender, slots)),
  ]
    .filter(Boolean)
    .join('; ');
}

export interface Finding {
  case: Case;
  /**
   * Of the light senders, which are within their fair share, the one that lost most against the better of nothing in
   * front and the right fixed cap, in points of its requests. Undefined if none is light.
   */
  loss: { name: string; points: number; against: string } | undefined;
  /** How far the goodput is below that with nothing in front, in points of the backend's time. */
  goodputLoss: number;
  /** Undefined if the backend was ever full. */
  refusedWithRoom: number | undefined;
}

/** The load that each client may have if the slots are shared max-min when work is longest: Infinity if all fit. */
function fairShare({ slots, senders, workChange }: Case): number {
  let [left, clients] = [slots / Math.max(1, workChange), sumOf(senders, (sender) => sender.clients)];
  for (const sender of senders.toSorted((a, b) => a.load / a.clients - b.load / b.clients)) {
    if (sender.load / sender.clients >= left / clients) return left / clients;
    left -= sender.load;
    clients -= sender.clients;
  }
  return Infinity;
}

/** Whether, with nothing in front, no request ever has to wait for a slot or share one. */
function hasRoom(scenario: Scenario): boolean {
  const clients = scenario.clients.filter(({ usesSlot }) => usesSlot);
  const backend = { ...scenario.backend, outages: [] };
  return simulate({ ...scenario, backend, clients }, parsePolicy({})).backend.mostInside <= backend.slots;
}

/** Runs a case with the starter policy, with the right fixed cap in place of `auto`, and with nothing in front. */
export function examine(one: Case): Finding {
  const scenario = scenarioOf(one);
  const fixedCap = starterPolicy();
  fixedCap.capacity.concurrency = one.slots + one.polls;
  const [ours, fixed, bare] = [starterPolicy(), fixedCap, parsePolicy({})].map((policy) =>
    simulate(scenario, policy),
  ) as [Report, Report, Report];
  const share = fairShare(one);
  const losses = one.senders
    .filter(({ name, load, clients }) => load / clients < share && bare.groups[name]?.sent)
    .flatMap(({ name }) => {
      const served = ({ groups }: Report): number => 100 * servedShare(groups[name] as Row);
      return [
        { name, points: served(bare) - served(ours), against: 'nothing in front' },
        { name, points: served(fixed) - served(ours), against: 'the fixed cap' },
      ];
    });
  const refused = sumOf(Object.values(ours.groups), (row) => row.refused);
  return {
    case: one,
    loss: losses.sort((a, b) => b.points - a.points)[0],
    goodputLoss: 100 * ((bare.backend.useful as number) - (ours.backend.useful as number)),
    refusedWithRoom: share === Infinity && hasRoom(scenario) ? refused : undefined,
  };
}
