import { Cluster, Redis, type RedisOptions } from 'ioredis';
import type { RedisAddress } from '../../policy/redis-address.js';
import { tlsFor, withNamedNodes, withNamedSentinels } from './tls.js';

export type RedisClient = Redis | Cluster;

const RETRY_MS = 200;
/** A connection that owes an answer for this long, and past the deadline, is replaced, in case Redis has moved. */
const SILENCE_MS = 2000;

/** ioredis would report a database that does not exist, and then carry on in database 0. */
function inItsDatabase(redis: Redis): Redis {
  return redis.on('error', ({ command }: Error & { command?: { name: string } }) => {
    if (command?.name === 'select') redis.disconnect(true);
  });
}

/** A user's client or, if that would send a command again after a lost connection and so charge twice, a copy that does not. */
export function sendingOnce(client: RedisClient): RedisClient {
  if (client.isCluster) {
    const cluster = client as Cluster;
    return cluster.options.retryDelayOnFailover
      ? cluster.duplicate([], { retryDelayOnFailover: 0 })
      : cluster;
  }
  const redis = client as Redis;
  return redis.options.autoResendUnfulfilledCommands
    ? redis.duplicate({ autoResendUnfulfilledCommands: false, maxRetriesPerRequest: 0 })
    : redis;
}

/** A client that keeps trying to connect, and never sends a command twice. */
export function openClient(
  { kind, nodes, tls, master, ...login }: RedisAddress,
  deadlineMs: number,
): RedisClient {
  const { username, password, db, sentinelUsername, sentinelPassword } = login;
  const retry = (): number => RETRY_MS;
  const silenceMs = Math.min(Math.max(SILENCE_MS, 2 * deadlineMs), 2 ** 31 - 1);
  const options = {
    ...(username && { username }),
    ...(password && { password }),
    ...(tls && { tls: {} }),
    connectTimeout: silenceMs,
    socketTimeout: silenceMs,
    disconnectTimeout: 0,
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
  } satisfies RedisOptions;
  if (kind === 'cluster') {
    const cluster = new Cluster(nodes, {
      redisOptions: options,
      // A node is connected to on first use, and without this the commands that come meanwhile would fail.
      enableOfflineQueue: true,
      clusterRetryStrategy: retry,
      slotsRefreshInterval: SILENCE_MS,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      // A certificate is for the name, which the default would replace with its address.
      ...(tls && { dnsLookup: (name, done) => done(null, name) }),
    });
    return tls ? withNamedNodes(cluster, nodes) : cluster;
  }
  const single = {
    ...options,
    db,
    enableOfflineQueue: false,
    retryStrategy: retry,
    // After a failover the same name leads to the new master, while this connection stays with the old one.
    reconnectOnError: ({ message }: Error) => message.startsWith('READONLY'),
  };
  if (kind === 'standalone') {
    const { host, port } = nodes[0] as RedisAddress['nodes'][number];
    return inItsDatabase(new Redis({ ...single, host, port, ...(tls && { tls: tlsFor(host, nodes) }) }));
  }
  const sentinel = {
    sentinels: nodes,
    name: master,
    sentinelRetryStrategy: retry,
    sentinelCommandTimeout: SILENCE_MS,
    failoverDetector: true,
    ...(sentinelUsername && { sentinelUsername }),
    ...(sentinelPassword && { sentinelPassword }),
    ...(tls && { enableTLSForSentinelMode: true }),
  };
  const redis = inItsDatabase(new Redis({ ...single, ...sentinel, lazyConnect: true }));
  return tls ? withNamedSentinels(redis, nodes) : redis;
}

interface ClientError extends Error {
  /** Why the last of a cluster's nodes could not be asked. */
  lastNodeError?: Error | undefined;
  /** One for each address of a name. */
  errors?: Error[] | undefined;
}

/** An error of ioredis as a cause for the log: one that says what happened, without the command, which may be a login. */
export function plainly(error: ClientError | undefined): Error {
  const inner = error?.lastNodeError ?? error?.errors?.[0];
  if (inner) return plainly(inner);
  if (error === undefined || error.name === 'MaxRetriesPerRequestError') return new Error('no connection');
  return new Error(error.message);
}
