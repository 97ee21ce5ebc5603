import { SECOND } from '../policy/units.js';
import { quotaOf, retryAfterMs } from './fields.js';

/** A 403 that says when to return is a rate limit, as GitHub's are. */
export function isRefusal({ status, headers }: Response): boolean {
  return status === 429 || status === 503 || (status === 403 && retryAfterMs(headers) !== undefined);
}

/** Between half and all of 1 s, 2 s, 4 s and so on up to 30 s. */
export function backoffMs(earlierFailures: number): number {
  return Math.min(SECOND * 2 ** earlierFailures, 30 * SECOND) * (0.5 + Math.random() / 2);
}

/**
 * What a host's responses to one credential have asked for. Responses come in any order, so requests are numbered: one that was
 * already sent when we learnt something may tighten it, but never loosens it.
 */
export class Advice {
  pausedUntil = -Infinity;
  private sent = 0;
  private refusals = 0;
  private sentAtRefusal = 0;
  private remaining = Infinity;
  private resetAt = -Infinity;
  private sentAtQuota = 0;

  /** No request may start before this. */
  get opensAt(): number {
    return Math.max(this.pausedUntil, this.remaining === 0 ? this.resetAt : -Infinity);
  }

  /** After a reset one request goes alone, to learn the new quota. */
  get mostInFlight(): number {
    return Math.max(this.remaining, 1);
  }

  get expiresAt(): number {
    return Math.max(this.pausedUntil, this.resetAt);
  }

  /** Numbers a request that is being sent. */
  nextSerial(): number {
    return ++this.sent;
  }

  learn(response: Response, serial: number, now: number): void {
    const refused = isRefusal(response);
    const asked = refused ? retryAfterMs(response.headers) : undefined;
    // Requests that were in flight together are one refusal, or a burst would skip the short backoffs.
    if (serial > this.sentAtRefusal) {
      this.refusals = refused ? this.refusals + 1 : 0;
      if (refused) this.sentAtRefusal = this.sent;
    }
    if (refused) {
      const pause = asked ?? backoffMs(Math.max(this.refusals - 1, 0));
      this.pausedUntil = Math.max(this.pausedUntil, now + pause);
    }
    this.learnQuota(response.headers, serial > this.sentAtQuota, asked, now);
  }

  private learnQuota(headers: Headers, fresh: boolean, asked: number | undefined, now: number): void {
    const quota = quotaOf(headers);
    if (quota === undefined) {
      if (fresh && now >= this.resetAt) this.remaining = Infinity;
      return;
    }
    // Retry-After takes precedence over the reset.
    const resetAt = now + (asked ?? quota.resetMs);
    const tighter =
      quota.remaining < this.remaining || (quota.remaining === this.remaining && resetAt > this.resetAt);
    if (!fresh && !tighter) return;
    this.remaining = quota.remaining;
    this.resetAt = resetAt;
    this.sentAtQuota = this.sent;
  }
}
