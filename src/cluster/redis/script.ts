import { hash } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';

export type RedisClient = Redis | Cluster;

/** Lua that sets `now` to Redis's time, in whole milliseconds. */
export const REDIS_TIME = `local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
`;

/** A script that is sent whole only to a server that does not know it: a new one, or one that has been flushed. */
export class Script {
  private readonly sha: string;

  constructor(private readonly source: string) {
    this.sha = hash('sha1', source, 'hex');
  }

  async run<Answer>(redis: RedisClient, keys: string[], args: string[]): Promise<Answer> {
    try {
      return (await redis.evalsha(this.sha, keys.length, ...keys, ...args)) as Answer;
    } catch (error) {
      if (!(error as Error).message.startsWith('NOSCRIPT')) throw error;
      return (await redis.eval(this.source, keys.length, ...keys, ...args)) as Answer;
    }
  }
}
