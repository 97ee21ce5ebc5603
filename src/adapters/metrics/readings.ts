import type { Metric, Registry } from 'prom-client';
import { badArgument } from '../../core/api/arguments.js';
import { BOUNDS_MS, type Durations } from '../../core/capacity/counters.js';
import type { TrafficClass } from '../../core/capacity/state.js';
import type { Engine } from '../../core/engine/engine.js';
import { gates, type JwtCounts } from '../../http/gate-readings.js';
import { SECOND } from '../../policy/units.js';
import { type ChallengeStats, challengeStatsOf } from './challenge-stats.js';

export interface Sample {
  value: number;
  labels: Record<string, string | number>;
  /** Such as `_bucket`. */
  suffix?: string;
}

/** A metric whose samples are read from plain numbers when it is scraped. */
export interface Reading {
  name: string;
  type: 'counter' | 'gauge' | 'histogram';
  help: string;
  read(): Sample[];
}

export type AnyRegistry = Pick<Registry, 'registerMetric'>;

export const sample = (value: number, labels: Sample['labels'] = {}): Sample => ({ value, labels });

function histogram({ counts, totalMs }: Durations): Sample[] {
  let below = 0;
  const buckets = counts.map((count, index) => {
    const bound = BOUNDS_MS[index];
    below += count;
    return { ...sample(below, { le: bound === undefined ? '+Inf' : bound / SECOND }), suffix: '_bucket' };
  });
  return [
    ...buckets,
    { ...sample(totalMs / SECOND), suffix: '_sum' },
    { ...sample(below), suffix: '_count' },
  ];
}

/** No label holds a client or a group, so the number of series depends on the classes alone. */
export function readingsOf(engine: Engine): Reading[] {
  const { classes, load, clients, groups, clock, sharing } = engine;
  const metric = (name: string, type: Reading['type'], help: string, read: () => Sample[]): Reading => ({
    name,
    type,
    help,
    read,
  });
  const perClass = (read: (cls: TrafficClass) => Sample[] | number | undefined) => (): Sample[] =>
    classes.all.flatMap((cls) => {
      const samples = read(cls) ?? [];
      const all = typeof samples === 'number' ? [sample(samples)] : samples;
      return all.map((one) => ({ ...one, labels: { class: cls.name, ...one.labels } }));
    });
  const decisions = ({ counters }: TrafficClass): Sample[] =>
    Object.entries(counters.decisions).map(([outcome, count]) => sample(count, { outcome }));
  const setting = (key: 'weight' | 'priority' | 'reserve'): (() => Sample[]) =>
    perClass(({ name, settings }) => (classes.current.has(name) ? settings[key] : undefined));
  const challenge = (key: keyof ChallengeStats) => (): Sample[] => {
    const stats = challengeStatsOf(engine);
    return stats ? [sample(stats[key])] : [];
  };
  const jwt = (read: (counts: JwtCounts) => Sample[]) => (): Sample[] => {
    const counts = engine.policy.jwt && gates.get(engine)?.jwtCounts;
    return counts ? read(counts) : [];
  };

  return [
    metric('requests_total', 'counter', 'Requests, by how their wait ended.', perClass(decisions)),
    metric('held_bytes', 'gauge', 'Memory reserved for the bodies of open requests.', () => {
      const gate = gates.get(engine);
      return gate ? [sample(gate.bodies.held)] : [];
    }),
    metric(
      'backend_failures_total',
      'counter',
      'Requests that the backend failed, by the fault or the 5xx status.',
      perClass(({ counters }) =>
        Object.entries(counters.failures).map(([cause, count]) => sample(count, { cause })),
      ),
    ),
    metric(
      'queued',
      'gauge',
      'Requests that are waiting.',
      perClass((cls) => cls.waiting),
    ),
    metric(
      'short_queues',
      'gauge',
      'Queues that are kept short because they would not drain: those of clients, of groups and of the class itself.',
      perClass((cls) => cls.shortQueues),
    ),
    metric(
      'running',
      'gauge',
      'Requests that hold a slot.',
      perClass((cls) => cls.running),
    ),
    metric(
      'queue_wait_seconds',
      'histogram',
      'How long served requests waited.',
      perClass((cls) => histogram(cls.counters.waits)),
    ),
    metric(
      'service_seconds',
      'histogram',
      'How long requests held a slot.',
      perClass((cls) => histogram(cls.counters.services)),
    ),
    metric(
      'cost_served_total',
      'counter',
      'The settled cost of requests that have ended.',
      perClass((cls) => cls.counters.cost),
    ),
    metric(
      'dry_run_refusals_total',
      'counter',
      'Requests let in only by a dry run.',
      perClass((cls) => cls.counters.wouldRefuse),
    ),
    metric('weight', 'gauge', 'The weight in force.', setting('weight')),
    metric('priority', 'gauge', 'The priority of a class.', setting('priority')),
    metric('reserved_slots', 'gauge', 'Slots that no other class may take.', setting('reserve')),
    metric(
      'class_groups',
      'gauge',
      'Groups that are remembered in a class.',
      perClass((cls) => cls.groupCount),
    ),
    metric(
      'class_tokens',
      'gauge',
      "What is left in a class's capacity bucket.",
      perClass((cls) => cls.bucket?.remaining(clock.now())),
    ),
    metric('tokens', 'gauge', 'What is left in the global bucket.', () =>
      load.tokens === undefined ? [] : [sample(load.tokens)],
    ),
    metric('concurrency', 'gauge', 'The cap on requests that hold a slot.', () => [sample(load.cap)]),
    metric('clients', 'gauge', 'Clients that are remembered.', () => [sample(clients.size)]),
    metric('regulars', 'gauge', 'Remembered clients that have earned standing.', () => [
      sample(clients.regulars),
    ]),
    metric('groups', 'gauge', 'Groups whose balances are remembered.', () => [sample(groups.size)]),
    metric(
      'challenges_offered_total',
      'counter',
      "Requests that got the challenge's page.",
      challenge('offered'),
    ),
    metric('challenges_solved_total', 'counter', 'Answers that earned a pass.', challenge('solved')),
    metric(
      'challenges_failed_total',
      'counter',
      'Answers that were wrong, late or used.',
      challenge('failed'),
    ),
    metric(
      'challenge_difficulty',
      'gauge',
      "The hardest network's puzzle, as a multiple of the easiest.",
      challenge('difficulty'),
    ),
    metric(
      'jwt_requests_total',
      'counter',
      'Requests with a token, by what came of verifying it.',
      jwt(({ tokens }) => Object.entries(tokens).map(([result, count]) => sample(count, { result }))),
    ),
    metric(
      'jwt_key_failures_total',
      'counter',
      'Failures to fetch the keys, or to read their file again.',
      jwt(({ keyFailures }) => [sample(keyFailures)]),
    ),
    ...(sharing === undefined
      ? []
      : [
          metric('store_up', 'gauge', 'Whether the store answers.', () => [sample(Number(sharing.up))]),
          metric('store_gateways', 'gauge', 'Gateways last known to share the store.', () => [
            sample(sharing.gateways),
          ]),
          metric(
            'store_gateways_missing',
            'gauge',
            'Gateways out of touch, for which capacity is kept.',
            () => [sample(sharing.missing)],
          ),
          metric('store_evictions_total', 'counter', 'Keys that the store has evicted.', () => [
            sample(sharing.evictions),
          ]),
        ]),
  ];
}

/** How a cluster's workers' values are joined, where that is not by adding them. */
const AGGREGATORS: Record<string, string> = {
  weight: 'first',
  priority: 'first',
  challenge_difficulty: 'max',
  store_up: 'min',
  store_gateways: 'max',
  store_gateways_missing: 'max',
  store_evictions_total: 'max',
};

/** prom-client's own classes validate labels on every update, and its histogram cannot be set in bulk. */
export function publish(readings: readonly Reading[], registry: AnyRegistry): void {
  if (typeof registry?.registerMetric !== 'function')
    throw badArgument('registry', 'a prom-client Registry', registry);
  for (const { name, type, help, read } of readings) {
    const metric = {
      name: `fairlane_${name}`,
      type,
      help,
      aggregator: AGGREGATORS[name] ?? 'sum',
      reset: (): void => {},
      // An OpenMetrics registry renames a counter in place.
      get: async (): Promise<object> => {
        const values = read().map(({ value, labels, suffix }) => ({
          value,
          labels,
          metricName: suffix && metric.name + suffix,
        }));
        return { name: metric.name, type, help, aggregator: metric.aggregator, values };
      },
    };
    registry.registerMetric(metric as unknown as Metric);
  }
}
