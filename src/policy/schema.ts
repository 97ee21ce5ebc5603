import { z } from 'zod';
import {
  ENDPOINT_FORMS,
  type Endpoint,
  type Listen,
  parseEndpoint,
  parseListen,
  parseOrigin,
} from './addresses.js';
import { challengeSchema } from './challenge-schema.js';
import { jwtSchema } from './jwt-schema.js';
import { limitsSchema } from './limits-schema.js';
import { meteringKeys } from './metering-schema.js';
import { className, groupLevels, headerName, keySources, range, rulesSchema } from './rules-schema.js';
import { storeSchema } from './store-schema.js';
import { healthSchema, upstreamSchema } from './upstream-schema.js';
import { choice, list, named, parsed, type Source, section, text, Values, value } from './values.js';

export const isToken = (token: unknown): boolean => typeof token === 'string' && /^[!-~]+$/.test(token);

/** The one schema, for files and for code. Its return type is inferred: the policy's types come from it. */
export function policySchema(source: Source) {
  const values = new Values(source);
  const weightPer = choice('class', 'client');
  const burst = values.cap('a number above 0', (n) => n > 0).optional();

  const timeout = values.duration({ zero: false });

  const cap = { rate: values.rate().optional(), burst, concurrency: values.count(1).optional() };
  const bounds = section({
    min: values.whole(1).default(1),
    max: values.count(1).default(Infinity),
  });
  const concurrency = z.union([values.concurrency(), bounds]);
  const queue = { depth: values.count(0), maxWait: values.duration(), target: values.target() };

  const listen = value<string | number, Listen>(
    'an address such as 127.0.0.1:8080, [::1]:8080 or :8080',
    parseListen,
    { type: ['string', 'integer'] },
  );
  const endpoint = value<string | number, Endpoint>(ENDPOINT_FORMS, parseEndpoint, {
    type: ['string', 'integer'],
  });
  const limits = limitsSchema(values);

  const trafficClass = section({
    weight: values.weight().default(1),
    weightPer: weightPer.optional(),
    priority: values.priority().default(0),
    capacity: section({ ...cap, reserve: values.whole(0).optional() }).optional(),
    perClient: section(cap).optional(),
    queue: section(queue).partial().optional(),
    limits,
  });

  return section({
    $schema: text('the place of the JSON Schema, for editors').optional(),
    capacity: section({
      ...cap,
      concurrency: concurrency.optional(),
      reserve: values.whole(0).default(0),
    }).prefault({}),
    perClient: section(cap).prefault({}),
    queue: section({
      depth: queue.depth.default(100),
      total: values.count(0).default(10_000),
      maxWait: queue.maxWait.default(10_000),
      target: queue.target.default('auto'),
    }).prefault({}),
    limits,
    fairness: choice('cost', 'time').default('cost'),
    weightPer: weightPer.default('class'),
    priorityFloor: values.priorityFloor(),
    dryRun: values.flag.default(false),
    classes: named(className, trafficClass.nullable()).default({}),
    client: section({
      max: values.count(1).default(100_000),
      newFor: values.duration().default(10_000),
      key: keySources.default(['ip']),
      group: groupLevels.default([]),
      trustProxy: list(range).default([]),
      ipHeader: headerName.default('x-forwarded-for'),
      ipv4Prefix: values.whole(0, 32).default(32),
      ipv6Prefix: values.whole(0, 128).default(64),
    }).prefault({}),
    jwt: jwtSchema.optional(),
    rules: rulesSchema(values),
    challenge: challengeSchema(values).default(false),
    holdStreams: values.flag.optional(),
    cors: list(parsed('an origin such as https://app.example, or *', parseOrigin)).default([]),
    listen: endpoint.prefault('127.0.0.1:8080'),
    upstream: upstreamSchema(values).optional(),
    health: healthSchema(values).optional(),
    upstreamHost: choice('client', 'upstream').default('client'),
    costHeader: headerName.optional(),
    ...meteringKeys(values),
    timeouts: section({
      headers: timeout.default(10_000),
      connect: timeout.default(5_000),
      response: timeout.default(60_000),
      idle: timeout.default(300_000),
      upstreamIdle: timeout.default(4_000),
      keepAlive: timeout.default(75_000),
      drain: values.duration().default(30_000),
    }).prefault({}),
    admin: section({
      listen: listen.prefault('127.0.0.1:8081'),
      token: parsed('a token of ASCII characters without spaces', (given) =>
        isToken(given) ? given : undefined,
      ).optional(),
    }).optional(),
    cancelOnLeave: values.flag.default(false),
    maxStreams: section({
      perClient: values.count(1).default(100),
      total: values.count(1).default(10_000),
    }).prefault({}),
    maxConnections: values.count(1).optional(),
    store: storeSchema(values).optional(),
    accessLog: values.flag.default(false),
  });
}

type Schema = ReturnType<typeof policySchema>;

/** A policy as users write it. */
export type PolicyInput = z.input<Schema>;

/** A checked policy, with its defaults filled in and its durations in milliseconds. */
export type Policy = z.output<Schema>;
export type LimitPolicy = Policy['limits'][number];
export type Rule = Policy['rules'][number];
/** A rule's conditions, or those under its `not`. */
export type Match = Omit<Rule['match'], 'not'>;

/** Every set of conditions in some rules, those under a `not` too. */
export function matchesOf(rules: readonly Rule[]): Match[] {
  return rules.flatMap(({ match }) => [match, ...(match.not ?? [])]);
}

/** Whether a rule or the challenge asks who is a regular. Otherwise nobody's standing is kept. */
export function usesStanding({ rules, challenge }: Policy): boolean {
  return challenge !== false || matchesOf(rules).some((match) => match.regular !== undefined);
}

export function usesTokens(policy: Policy): boolean {
  return [policy, ...policy.rules].some(({ tokens }) => tokens);
}
