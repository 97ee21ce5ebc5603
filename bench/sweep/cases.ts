import { starterPolicy } from '../../dist/config/starter.js';
import { parsePolicy } from '../../dist/policy/parse.js';
import { seededRandom } from '../../dist/sim/random.js';
import { parseScenario } from '../../dist/sim/scenario.js';
import { simulate } from '../../dist/sim/simulate.js';
import { servedShare } from '../../dist/sim/tally.js';

/** A case sends about this many requests, and lasts at least this many times its longest work. */
const REQUESTS = 6000;
const ROUNDS = 40;
const MOST_REQUESTS = 40_000;
const LONGEST_WORK_MS = 5000;
const SHORTEST_TIMEOUT_MS = 1000;

interface Sender {
  name: string;
  /** How many clients share `load`. Senders of ever new keys count as one. */
  clients: number;
  rotates: boolean;
  /** How many slots it would keep busy. */
  load: number;
  workMs: number;
  distribution: string;
  burst: number;
  isLate: boolean;
}

export interface Case {
  seed: number;
  slots: number;
  backlog: number;
  senders: Sender[];
  /** A caller gives up after this many times its mean work. */
  patience: number;
}

export interface Finding {
  case: Case;
  /** Of the senders within their fair share, the one that lost most against nothing in front, in points of its requests. */
  loss: { name: string; points: number } | undefined;
  /** How far the goodput is below that with nothing in front, in points of the backend's time. */
  goodputLoss: number;
  /** Whether any caller gave up, with the policy or without. */
  hasGivenUp: boolean;
  /** Undefined if the backend was ever full. */
  refusedWithRoom: number | undefined;
}

/** A backend of 2 to 200 slots, and one to four kinds of sender, from a fiftieth of its capacity to three times it. */
export function randomCase(seed: number): Case {
  const random = seededRandom(`sweep:${seed}`);
  const oneOf = <T>(...items: T[]): T => items[Math.floor(random() * items.length)] as T;
  const between = (low: number, high: number): number => low * (high / low) ** random();
  const slots = Math.round(between(2, 200));
  const baseMs = between(2, 1000);
  const mostLoad = oneOf(0.2, 0.6, 3, 3);
  const senders = Array.from({ length: oneOf(1, 2, 2, 3, 4) }, (_, index): Sender => {
    const rotates = random() < 0.15;
    return {
      name: `s${index + 1}`,
      clients: rotates ? 1 : oneOf(1, 1, 5, 30),
      rotates,
      load:
        slots *
        between(0.02, index === 0 ? Math.min(mostLoad, 0.4) : mostLoad) *
        (index === 1 ? oneOf(1, 2) : 1),
      workMs: Math.min(LONGEST_WORK_MS, baseMs * oneOf(1, 1, 1, 3, 10, 100)),
      distribution: oneOf('constant', 'exponential', 'log-normal'),
      burst: oneOf(1, 1, 1, 8),
      isLate: index > 0 && random() < 0.4,
    };
  });
  return {
    seed,
    slots,
    backlog: oneOf(Infinity, Infinity, 4 * slots, slots),
    senders,
    patience: between(10, 100),
  };
}

export function scenarioOf({
  seed,
  slots,
  backlog,
  senders,
  patience,
}: Case): ReturnType<typeof parseScenario> {
  const perMs = senders.reduce((sum, { load, workMs }) => sum + load / workMs, 0);
  const longestMs = Math.max(...senders.map(({ workMs }) => workMs));
  const duration = Math.min(MOST_REQUESTS / perMs, Math.max(REQUESTS / perMs, ROUNDS * longestMs));
  const clients = senders.map(
    ({ name, clients: count, rotates, load, workMs, distribution, burst, isLate }) => ({
      name,
      count,
      rotate: rotates,
      rate: (1000 * load) / workMs / count,
      work: { mean: workMs, distribution },
      burst,
      timeout: Math.max(SHORTEST_TIMEOUT_MS, patience * workMs),
      start: isLate ? duration / 3 : 0,
      stop: duration,
      request: { path: `/${name}` },
    }),
  );
  return parseScenario({ duration, seed, backend: { slots, backlog }, clients }, 'code');
}

/** The slots that each client may have if they are shared max-min: Infinity if all can have what they ask. */
function fairShare({ slots, senders }: Case): number {
  let [left, clients] = [slots, senders.reduce((sum, sender) => sum + sender.clients, 0)];
  for (const sender of senders.toSorted((a, b) => a.load / a.clients - b.load / b.clients)) {
    if (sender.load / sender.clients >= left / clients) return left / clients;
    left -= sender.load;
    clients -= sender.clients;
  }
  return Infinity;
}

/** Runs a case with the starter policy and with nothing in front. */
export function examine(one: Case): Finding {
  const scenario = scenarioOf(one);
  const reports = [starterPolicy(), parsePolicy({})].map((policy) => simulate(scenario, policy));
  const [ours, bare] = reports.map(({ groups }) => groups);
  const [ourGoodput, bareGoodput] = reports.map(({ backend }) => backend.useful as number);
  const share = fairShare(one);
  const losses = one.senders
    .filter(({ load, clients }) => load / clients < share)
    .map(({ name }) => ({ name, points: 100 * (servedShare(bare[name]) - servedShare(ours[name])) }));
  const refusedOf = (groups: typeof ours): number =>
    Object.values(groups).reduce((sum, row) => sum + row.refused, 0);
  // With no queue, a cap of the backend's size refuses a request just when the backend is full.
  const withoutQueue = parsePolicy({ capacity: { concurrency: one.slots }, queue: { depth: 0 } });
  const hasRoom = share === Infinity && refusedOf(simulate(scenario, withoutQueue).groups) === 0;
  return {
    case: one,
    loss: losses.sort((a, b) => b.points - a.points)[0],
    goodputLoss: 100 * (bareGoodput - ourGoodput),
    hasGivenUp: [ours, bare].flatMap(Object.values).some(({ gaveUp }) => gaveUp > 0),
    refusedWithRoom: hasRoom ? refusedOf(ours) : undefined,
  };
}

export function describeCase({ slots, backlog, senders, patience }: Case): string {
  const each = senders.map(
    ({ name, clients, rotates, load, workMs, distribution, burst, isLate }) =>
      `${name}: ${rotates ? 'new keys' : `${clients}x`} ${Math.round((100 * load) / slots)}% of ${Number(workMs.toPrecision(2))} ms ${distribution}${burst > 1 ? ' in bursts' : ''}${isLate ? ', late' : ''}`,
  );
  return `${slots} slots, ${backlog === Infinity ? 'endless backlog' : `backlog ${backlog}`}; patience ${Math.round(patience)}x; ${each.join('; ')}`;
}
