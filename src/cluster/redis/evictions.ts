import type { Cluster, Redis } from 'ioredis';
import type { StoreListener } from '../../core/engine/sharing.js';
import type { RedisClient } from './client.js';

const EVERY_MS = 2000;

/**
 * Every key of ours has an expiry, so under any `maxmemory-policy` but `noeviction` a full Redis drops budgets and leases,
 * and says nothing. This watches for that with INFO, since hosted services forbid CONFIG.
 */
export class Evictions {
  /** The keys, ours or not, that Redis has evicted since we first asked. */
  count = 0;
  /** Each server's own count when it last answered, by its run id. */
  private totals = new Map<string | undefined, number>();
  private policy: string | undefined = undefined;
  private isAsking = false;
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly redis: RedisClient,
    private readonly listener: StoreListener,
  ) {
    this.timer = setInterval(this.ask, EVERY_MS).unref();
    redis.on('ready', this.ask);
    this.ask();
  }

  stop(): void {
    clearInterval(this.timer);
    this.redis.off('ready', this.ask);
  }

  private readonly ask = async (): Promise<void> => {
    const { redis } = this;
    if (this.isAsking || redis.status !== 'ready') return;
    this.isAsking = true;
    const servers = redis.isCluster ? (redis as Cluster).nodes('master') : [redis as Redis];
    // Whether Redis is up is for the commands that matter to find out.
    const infos = await Promise.all(servers.map((server) => server.info())).catch(() => undefined);
    this.isAsking = false;
    if (infos !== undefined) this.hear(infos);
  };

  private hear(infos: readonly string[]): void {
    const { count, totals } = this;
    let policy: string | undefined;
    this.totals = new Map();
    for (const info of infos) {
      const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
      const [id, total] = [field('run_id'), Number(field('evicted_keys') ?? 0)];
      this.count += Math.max(0, total - (totals.get(id) ?? total));
      this.totals.set(id, total);
      if (field('maxmemory_policy') !== 'noeviction') policy ??= field('maxmemory_policy');
    }
    const tell = (message: string): void =>
      this.listener(
        `${message}; set its maxmemory-policy to noeviction`,
        policy === undefined ? undefined : new Error(`maxmemory-policy is ${policy}`),
        'error',
      );
    if (policy !== undefined && policy !== this.policy) tell('Redis will forget budgets when it is full');
    if (count === 0 && this.count > 0)
      tell('Redis has begun to evict keys, so clients may get fresh budgets');
    this.policy = policy;
  }
}
