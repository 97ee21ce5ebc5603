import { type Refusal, refusalOf } from '../limits/refusal.js';
import type { Policy } from '../policy/schema.js';
import type { Verdict } from './rules.js';

/** How long a request may keep its server waiting on its client, in all, and still hold a slot. */
export const PATIENCE_MS = 1000;
/** The longest body that is read before its request queues. */
export const SMALL_BODY = 64 * 1024;
export const EVENT_STREAM = /^\s*text\/event-stream/i;

/** Nothing tells when a stream will close, so this is a guess. */
const RETRY_AFTER_MS = 5000;

/** Counts what each client has open without a slot: streams, WebSockets, slow uploads and slow downloads. */
export class Streams {
  total = 0;
  private readonly byClient = new Map<string, number>();

  change(client: string, by: 1 | -1): void {
    const count = (this.byClient.get(client) ?? 0) + by;
    if (count > 0) this.byClient.set(client, count);
    else this.byClient.delete(client);
    this.total += by;
  }

  /** Says why a client may not make another request. */
  check({ client, exempt }: Verdict, { maxStreams: max, dryRun }: Policy): Refusal | undefined {
    if (this.total === 0 || exempt || dryRun) return undefined;
    if ((this.byClient.get(client) ?? 0) >= max.perClient) return refusalOf('queue-full', RETRY_AFTER_MS);
    return this.total >= max.total ? refusalOf('overloaded', RETRY_AFTER_MS) : undefined;
  }
}
