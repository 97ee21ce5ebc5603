// A program written against the released types. It is compiled, and never run.
import { createServer, type IncomingMessage } from 'node:http';
import {
  type ClassStats,
  type Clock,
  createScheduler,
  type LimitStatus,
  ManualClock,
  type Outcome,
  type Permit,
  type Policy,
  PolicyError,
  type RefusalReason,
  RefusedError,
  type Scheduler,
  type SchedulerOptions,
  type SchedulerRequest,
  type Settlement,
  type Stats,
  type Store,
  type TaskContext,
} from 'fairlane';
import admin, { type AdminOptions } from 'fairlane/admin';
import { createFetch, type Duration, type FetchOptions } from 'fairlane/client';
import plugin, { type FairlaneOptions, type Identified, type RoutePolicy } from 'fairlane/fastify';
import {
  type Identified as HttpIdentified,
  type Middleware,
  type MiddlewareOptions,
  middleware,
} from 'fairlane/http';
import { metrics } from 'fairlane/metrics';
import { type FairQueue, type FairQueueOptions, type FairTaskOptions, fairQueue } from 'fairlane/p-queue';
import { type Store as RedisStore, type RedisStoreOptions, redisStore } from 'fairlane/redis';
import Fastify from 'fastify';
import { Cluster, Redis } from 'ioredis';
import PQueue from 'p-queue';
import { Registry } from 'prom-client';

/** Compiles only if the values are of the type. */
declare function is<T>(...values: T[]): void;

// fairlane/redis
const storeOptions: RedisStoreOptions = {
  prefix: 'shop',
  onError: 'refuse',
  shareCapacity: true,
  deadline: '1s',
};
const store: Store = redisStore('redis://127.0.0.1', storeOptions);
is<RedisStore>(
  store,
  redisStore(new Redis()),
  redisStore(new Cluster([]), { onError: 'local', deadline: 50 }),
);
is<string>(store.onError);
is<boolean>(store.shareCapacity);

// fairlane
const manual = new ManualClock();
is<number>(manual.now(), manual.pending);
is<() => void>(manual.setTimer(() => {}, 1));
is<Promise<void>>(manual.sleep(1), manual.advance(1));
manual.advanceSync(1);
const clock: Clock = { now: () => 0, setTimer: (_callback: () => void, _ms: number) => () => {} };
is<SchedulerOptions>({}, { clock: manual }, { clock: undefined, store: undefined });

const policy: Policy = {
  capacity: { concurrency: 'auto', rate: 400 },
  queue: { maxWait: 500, depth: Infinity, total: 'unlimited' },
  limits: [10, { rate: 5, refund: 304, status: 429 }],
  client: { key: 'ip', newFor: 1000 },
  fairness: 'cost',
  listen: 8080,
};
is<Policy>({}, { capacity: { concurrency: 4 }, limits: '1/s' }, { limits: ['1/s'] as const });
const scheduler: Scheduler = createScheduler(policy, { clock, store });
is<Scheduler>(createScheduler(), createScheduler(policy));

const request: SchedulerRequest = { client: 'a', class: 'paid', cost: 2, signal: AbortSignal.timeout(1) };
is<SchedulerRequest>({ client: 'a' }, { client: 'a', class: undefined, cost: undefined, signal: undefined });
const settlement: Settlement = { cost: 1, outcome: 'ok', status: 200, bytes: 5 };
is<Settlement>({}, { cost: undefined, outcome: undefined, status: undefined, bytes: undefined });
is<Outcome>('ok', 'overload', 'ignore');
is<RefusalReason>('limit', 'queue-full', 'timeout', 'overloaded', 'closing', 'store');

const result = await scheduler.run(request, async ({ signal, report }: TaskContext) => {
  is<AbortSignal>(signal);
  report(settlement);
  return 1;
});
is<number>(result, await scheduler.run(request, () => 1));
// @ts-expect-error: the result has the task's type.
is<string>(result);
// @ts-expect-error: a request needs a client.
scheduler.run({}, () => 1);

const permit: Permit = await scheduler.acquire(request);
permit.release();
permit.release(settlement);
for (const { name, count, quota, windowMs, remaining, resetMs } of permit.limits) {
  is<string>(name, count);
  is<number>(quota, windowMs, remaining, resetMs);
}
is<LimitStatus['count']>('cost', 'requests', 'bytes');

scheduler.update(policy);
const stats: Stats = scheduler.stats();
is<number>(stats.queued, stats.running, stats.clients, stats.concurrency);
is<{ up: boolean; gateways: number } | undefined>(stats.store);
const { weight, queued, running, served, refused, wouldRefuse }: ClassStats = stats.classes.default;
is<number>(weight, queued, running, served, refused, wouldRefuse);
is<Promise<void>>(scheduler.close(), scheduler.close({ timeout: 5 }), scheduler.close({ timeout: '5s' }));

export function onError(error: unknown): void {
  if (error instanceof RefusedError) {
    is<Error>(error);
    is<'RefusedError'>(error.name);
    is<RefusalReason>(error.reason);
    is<number>(error.status, error.retryAfterMs);
    is<readonly LimitStatus[]>(error.limits);
  } else if (error instanceof PolicyError) {
    is<TypeError>(error, new PolicyError([{ path: ['limits', 0], message: 'bad', place: 'a.yaml:1' }]));
    is<'PolicyError'>(error.name);
    for (const { path, message, place } of error.problems) {
      is<readonly PropertyKey[]>(path);
      is<string>(message, place ?? '');
    }
  }
}

// fairlane/metrics
const registry = new Registry();
metrics(scheduler);
metrics(scheduler, registry);

// fairlane/fastify
const identified: Identified = { client: 'a', class: 'paid', cost: 2 };
is<HttpIdentified>(identified, {}, { client: 7 }, { client: null, class: null, cost: null });
const pluginOptions: FairlaneOptions = {
  capacity: { concurrency: 4 },
  store,
  registry,
  hook: 'preHandler',
  identify: async ({ ip }) => ({ client: ip }),
};
is<FairlaneOptions>({}, { hook: 'onRequest', identify: () => undefined }, { identify: () => null });
const app = Fastify();
await app.register(plugin, pluginOptions);
is<Scheduler>(app.fairlane);
const route: RoutePolicy = { class: 'paid', cost: 5, limits: ['10/s', { rate: '1/h', name: 'hourly' }] };
app.get('/', { config: { fairlane: route } }, ({ fairlane }) => fairlane.report(settlement));
app.get('/health', { config: { fairlane: false } }, () => 'ok');

// fairlane/admin
const adminOptions: AdminOptions = { scheduler, token: 'secret', prefix: '/admin' };
await app.register(admin, adminOptions);
await app.register(admin, { scheduler });

// fairlane/http
type SignedIn = IncomingMessage & { user: string };
const middlewareOptions: MiddlewareOptions<SignedIn> = { store, identify: ({ user }) => ({ client: user }) };
is<Middleware<SignedIn>>(middleware(middlewareOptions));
is<MiddlewareOptions>({ limits: ['1/s'], identify: async ({ url }) => ({ client: url }) });
const fair: Middleware = middleware();
is<Scheduler>(fair.scheduler);
createServer((incoming, response) =>
  fair(incoming, response, (_error?: unknown) => incoming.fairlane.report(settlement)),
);

// fairlane/p-queue
const queueOptions: FairQueueOptions = {
  classes: { paid: { weight: 4, weightPer: 'client' }, free: null },
  weightPer: 'class',
};
const queue = new PQueue({ concurrency: 2, queueClass: fairQueue(queueOptions) });
const taskOptions: FairTaskOptions = { client: 'a', class: 'paid', cost: 2, priority: 1, id: 'job' };
is<number>(await queue.add(({ signal }) => (signal ? 1 : 0), taskOptions), queue.sizeBy({ client: 'a' }));
is<string[]>(await queue.addAll([() => 'done'], { class: 'paid' }));
new PQueue<FairQueue, FairTaskOptions>({ queueClass: fairQueue() }).add(() => 1, { client: 'a' });
const bare: FairQueue = new (fairQueue())();
bare.enqueue(async () => {}, taskOptions);
bare.setPriority('job', 2);
bare.remove('job');
is<number>(bare.size, bare.filter({ client: 'a' }).length);
await bare.dequeue()?.();

// fairlane/client
is<Duration>(250, '250ms');
const fetchOptions: FetchOptions = { gap: '1s', concurrency: 2, retries: 3, maxWait: 5000 };
is<FetchOptions>({
  gap: (host: string) => (host ? 100 : undefined),
  concurrency: 'unlimited',
  retries: 'unlimited',
});
is<typeof fetch>(createFetch(), createFetch(fetchOptions));
