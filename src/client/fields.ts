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
