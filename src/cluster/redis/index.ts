import { badArgument } from '../../core/api/arguments.js';
import type { Store } from '../../core/api/store.js';
import { type StoreOptions, storeOptionsSchema } from '../../policy/gateway-schema.js';
import { PolicyError, problemsOf } from '../../policy/problems.js';
import { parseRedisAddress, REDIS_URL } from '../../policy/redis-address.js';
import { Values } from '../../policy/values.js';
import { storeOn } from '../sharing.js';
import { openClient, type RedisClient, sendingOnce } from './client.js';
import { RedisConnection } from './connection.js';

export type { Store, StoreOptions as RedisStoreOptions };

/**
 * A store on Redis or Valkey, for `createScheduler`, the plugin and the middleware. Given a URL, each scheduler has a
 * connection of its own until it is closed. An ioredis client stays yours to close.
 */
export function redisStore(urlOrClient: string | RedisClient, options: StoreOptions = {}): Store {
  const { data, error } = storeOptionsSchema(new Values('code')).safeParse(options);
  if (data === undefined) throw new PolicyError(problemsOf(error.issues, options));
  const { prefix, onError, gateways, shareCapacity = false, deadline: deadlineMs } = data;

  const isUrl = typeof urlOrClient === 'string';
  const address = isUrl ? parseRedisAddress(urlOrClient) : undefined;
  // The URL is not quoted, as it may hold a password.
  if (isUrl && address === undefined) throw new TypeError(`urlOrClient: expected ${REDIS_URL}`);
  if (!isUrl && typeof urlOrClient?.defineCommand !== 'function')
    throw badArgument('urlOrClient', 'a URL or an ioredis client', urlOrClient);

  return storeOn({
    onError,
    shareCapacity,
    gateways,
    connect(gateway, listener) {
      const redis = address ? openClient(address, deadlineMs) : sendingOnce(urlOrClient as RedisClient);
      const ownsClient = redis !== urlOrClient;
      return new RedisConnection(redis, { gateway, prefix, deadlineMs, ownsClient, listener });
    },
  });
}
