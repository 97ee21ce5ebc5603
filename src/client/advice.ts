import { DAY, SECOND } from '../policy/units.js';

export interface Quota {
  remaining: number;
  resetMs: number;
}

const LONGEST_RESET_MS = 31 * DAY;
const SECONDS = /^\d+(\.\d+)?$/;
/** `Date.parse` alone would find a date in almost anything, such as `-5`. */
const HTTP_DATE = /^(mon|tue|wed|thu|fri|sat|sun).* \d\d:\d\d:\d\d /i;
const QUOTED = /"(?:[^"\\]|\\.)*(?:"|$)/g;

function msOf(seconds: string | undefined): number | undefined {
  if (seconds === undefined || !SECONDS.test(seconds)) return undefined;
  return Math.min(Number(seconds) * SECOND, Number.MAX_SAFE_INTEGER);
}

function dateOf(text: string | null): number | undefined {
  if (text === null || !HTTP_DATE.test(text)) return undefined;
  // The asctime form ends in its year and names no zone, but means GMT too.
  const time = Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text);
  return Number.isNaN(time) ? undefined : time;
}

/** GitHub and others give the end of a spent quota as a Unix time, in place of `Retry-After`. A small number is a wait. */
function resetOf(headers: Headers, now: number): number | undefined {
  if (headers.get('x-ratelimit-remaining') !== '0') return undefined;
  const ms = msOf(headers.get('x-ratelimit-reset') ?? undefined);
  if (ms === undefined) return undefined;
  const wait = ms < LONGEST_RESET_MS ? ms : ms - now;
  // Anything else is in some other unit, and a backoff is the better guess.
  return wait > 0 && wait < LONGEST_RESET_MS ? wait : undefined;
}

/** The wait that a refusal asks for. A date is measured from the response's own `Date`, so that the two clocks need not agree. */
export function retryAfterMs(headers: Headers): number | undefined {
  const text = headers.get('retry-after');
  const now = dateOf(headers.get('date')) ?? Date.now();
  const date = dateOf(text);
  return date === undefined ? (msOf(text ?? undefined) ?? resetOf(headers, now)) : Math.max(0, date - now);
}

/** The tightest item of `RateLimit`: the one with least left, and of those the last to reset. */
export function quotaOf(headers: Headers): Quota | undefined {
  const quotas: Quota[] = [];
  // Names are not needed, and may hold commas and semicolons.
  for (const item of (headers.get('ratelimit') ?? '').replace(QUOTED, '""').split(',')) {
    const parameters = item.split(';').slice(1);
    const values = new Map(parameters.map((text) => text.trim().split('=') as [string, string]));
    // Draft 11 says r and t, draft 12 a and w.
    const remaining = values.get('r') ?? values.get('a') ?? '';
    if (!/^\d+$/.test(remaining)) continue;
    quotas.push({
      remaining: Number(remaining),
      resetMs: msOf(values.get('t') ?? values.get('w')) ?? SECOND,
    });
  }
  return quotas.sort((a, b) => a.remaining - b.remaining || b.resetMs - a.resetMs)[0];
}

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
