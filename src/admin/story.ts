import type { LastRefusal } from '../core/capacity/state.js';
import type { Engine } from '../core/engine/engine.js';
import { passIdIn } from '../http/identity.js';
import type { RefusalReason } from '../limits/refusal.js';
import { possibleKeys } from './client-keys.js';
import { type LimitRow, limitsOfClient } from './client-limits.js';
import { type ShortQueue, shortQueueOf, Watchlist } from './watchlist.js';

export interface RefusalRow {
  reason: RefusalReason;
  status: number;
  /** The name of the limit that refused, if one did. */
  limit: string | null;
  agoMs: number;
  /** The wait that the client was told then. */
  retryAfterMs: number;
  /** Whether the request was let through, and only would have been refused. */
  dryRun: boolean;
}

/** All that is known of one client. */
export interface Story {
  client: string;
  /** Of its latest request. Null if only the store knows the client. */
  class: string | null;
  group: readonly string[];
  standing: 'pass' | 'regular' | 'new' | 'known';
  queued: number;
  running: number;
  short: ShortQueue;
  limits: LimitRow[];
  lastRefusal: RefusalRow | null;
}

function refusalRowOf({ refusal, at, dryRun }: LastRefusal, now: number): RefusalRow {
  const { reason, status, limit, retryAfterMs } = refusal;
  return { reason, status, limit: limit?.name ?? null, agoMs: Math.round(now - at), retryAfterMs, dryRun };
}

function standingOf(engine: Engine, key: string, group: readonly string[]): Story['standing'] {
  const now = engine.clock.now();
  if (passIdIn(group) !== undefined) return 'pass';
  if (engine.standing.isRegular(key, now)) return 'regular';
  return engine.clients.isNew(key, now) ? 'new' : 'known';
}

/** Undefined if neither this gateway nor the store knows the key. */
export async function storyOf(engine: Engine, key: string): Promise<Story | undefined> {
  const client = engine.clients.find(key);
  // One who is always turned away has no account.
  const watched = client === undefined ? Watchlist.of(engine).find(key) : undefined;
  const queue = client && engine.accounts.latestQueueOf(client);
  const className = queue?.cls.name ?? watched?.className;
  const group = queue?.groups ?? watched?.group ?? [];
  const limits = await limitsOfClient(engine, key, className, group[0]);
  if (className === undefined && limits.length === 0) return undefined;
  const lastRefusal = client?.lastRefusal ?? watched?.turnedAway;
  return {
    client: key,
    class: className ?? null,
    group,
    standing: standingOf(engine, key, group),
    queued: client?.waiting ?? 0,
    running: client?.running ?? 0,
    short: shortQueueOf(client),
    limits,
    lastRefusal: lastRefusal ? refusalRowOf(lastRefusal, engine.clock.now()) : null,
  };
}

/** The client whose key is `text`, or else all for whom it is a value, an address or a fingerprint. */
export async function findStories(engine: Engine, text: string): Promise<Story[]> {
  const exact = await storyOf(engine, text);
  if (exact !== undefined) return [exact];
  const stories = await Promise.all(possibleKeys(engine, text).map((key) => storyOf(engine, key)));
  return stories.filter((story) => story !== undefined);
}
