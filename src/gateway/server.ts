import type { Server } from 'node:http';
import { Server as NetServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { type Stats, statsOf } from '../core/api/stats.js';
import type { Store } from '../core/api/store.js';
import { urlOf } from '../policy/addresses.js';
import { PolicyError } from '../policy/problems.js';
import type { Policy } from '../policy/schema.js';
import { systemClock } from '../util/clock.js';
import type { AdminExtension, AdminPort } from './admin-port.js';
import { createHttpServer, setTimeouts } from './http-server.js';
import { listen } from './listen.js';
import { createLogger, Log, type LogDestination } from './log.js';
import { type GatewayPolicy, ReverseProxy } from './proxy.js';

const FIXED_AT_START: Record<string, (policy: Policy) => unknown> = {
  listen: (policy) => policy.listen,
  'admin.listen': (policy) => policy.admin?.listen,
  store: (policy) => policy.store,
};

export interface GatewayOptions {
  /** Where log lines go: false for nowhere, and standard error by default. */
  log?: false | LogDestination;
  adminExtension?: AdminExtension;
}

export interface Gateway {
  readonly url: string;
  readonly adminUrl: string | undefined;
  /** The policy in force. */
  policy(): Policy;
  stats(): Stats & { streams: number; open: number };
  /** Puts in force the policy that `load` gives. If that throws or is bad, it is logged and the old one stays. */
  reload(load: () => Policy): boolean;
  warn(message: string): void;
  /** Drains, within `timeouts.drain`. */
  close(): Promise<void>;
}

function withUpstream(policy: Policy): GatewayPolicy {
  const { upstream } = policy;
  if (upstream !== undefined) return { ...policy, upstream };
  const message = 'the gateway needs one: set it in the policy, or pass --upstream http://127.0.0.1:3000';
  throw new PolicyError([{ path: ['upstream'], message }]);
}

/** Gateways front one backend, so by default they share its capacity. */
async function storeOf({
  redis,
  shareCapacity = true,
  ...options
}: NonNullable<Policy['store']>): Promise<Store> {
  const { redisStore } = await import('../cluster/redis/index.js');
  return redisStore(redis, { ...options, shareCapacity });
}

const POLL_MS = 20;
/** How long a connection gets to bring a request that was already on its way, or to take its last answer. */
const GRACE_MS = 250;

async function until(done: () => boolean, timeoutMs: number): Promise<void> {
  const deadline = systemClock.now() + timeoutMs;
  while (!done() && systemClock.now() < deadline) await sleep(POLL_MS);
}

/** Stops accepting, lets what was accepted finish, and answers 503 to the rest. Returns how many that was. */
async function drain(server: Server, proxy: ReverseProxy): Promise<number> {
  const { exchanges } = proxy;
  const unfinished = (): number => [...exchanges].filter(({ relay }) => !relay?.endless).length;
  let connected = true;
  proxy.closing = true;
  // Only the last response on a connection may close it, or those pipelined behind would be lost.
  const lastResponses = new Map([...exchanges].map(({ request, response }) => [request.socket, response]));
  for (const response of lastResponses.values()) response.shouldKeepAlive = false;
  // The HTTP server's own close would also drop idle connections, and with them requests that are in flight.
  NetServer.prototype.close.call(server, () => {
    connected = false;
  });
  await until(() => unfinished() === 0, proxy.policy.timeouts.drain);

  const left = unfinished();
  // Those that wait go first, or ending the others would start them.
  await proxy.engine.close(0);
  for (const exchange of [...exchanges]) exchange.shutDown();
  await until(() => !connected, GRACE_MS);
  server.closeAllConnections();
  for (const { request } of [...exchanges]) request.socket.destroy();
  await until(() => exchanges.size === 0, GRACE_MS);
  proxy.close();
  return left;
}

export async function startGateway(
  given: Policy,
  { log = process.stderr, adminExtension }: GatewayOptions = {},
): Promise<Gateway> {
  const policy = withUpstream(given);
  const logger = createLogger(log);
  const proxy = new ReverseProxy(policy, new Log(logger));
  const server = createHttpServer(proxy);
  setTimeouts(server, policy);

  if (policy.store) await (await storeOf(policy.store)).share(proxy.engine, proxy.log.onStoreChange).started;
  let admin: AdminPort | undefined;
  const giveUp = async (error: unknown): Promise<never> => {
    await Promise.all([admin?.close(), proxy.engine.close(0)]);
    proxy.close();
    throw error;
  };
  if (policy.admin) {
    // Only the admin port needs Fastify, which is slow to load.
    const { startAdminPort } = await import('./admin-port.js');
    admin = await startAdminPort(proxy, policy.admin.listen, logger, adminExtension).catch(giveUp);
  }
  const bound = await listen(server, policy.listen, '--listen').catch(giveUp);
  server.on('error', (error) =>
    proxy.log.sparingly('error', 'accept', { cause: error.message }, 'cannot accept'),
  );
  const url = urlOf(bound);
  logger.info(
    {
      url,
      upstream: policy.upstream.map(({ url }) => url.href).join(' '),
      admin: admin?.url,
      maxConnections: proxy.connections.max,
    },
    'listening',
  );

  let closed: Promise<void> | undefined;
  const stats: Gateway['stats'] = () => ({
    ...statsOf(proxy.engine),
    streams: proxy.gate.streams.total,
    open: proxy.exchanges.size,
  });
  const close = async (): Promise<void> => {
    const { queued, running, streams } = stats();
    logger.info({ queued, running, streams }, 'draining');
    const unfinished = await drain(server, proxy);
    server.close();
    await admin?.close();
    proxy.log.flush();
    logger.info({ unfinished }, 'stopped');
  };
  const warn = (message: string): void => logger.warn(message);
  const reload = (load: () => Policy): boolean => {
    try {
      const next = withUpstream(load());
      admin?.check(next);
      proxy.update(next);
    } catch (error) {
      proxy.reloadFailures++;
      logger.error({ problems: (error as Error).message.split('\n') }, 'reload failed; the old policy stays');
      return false;
    }
    setTimeouts(server, proxy.policy);
    for (const [key, read] of Object.entries(FIXED_AT_START)) {
      if (!isDeepStrictEqual(read(proxy.policy), read(policy))) warn(`${key} changes only at a restart`);
    }
    logger.info('reloaded');
    return true;
  };
  return {
    url,
    adminUrl: admin?.url,
    policy: () => proxy.policy,
    stats,
    reload,
    warn,
    close: () => (closed ??= close()),
  };
}
