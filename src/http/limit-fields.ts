import type { Limit } from '../limits/limit.js';
import type { LimitStatus } from '../limits/refusal.js';

/** The largest integer of a structured field (RFC 9651). */
const LARGEST = 999_999_999_999_999;

const integer = (n: number): number => Math.min(Math.floor(n), LARGEST);

/** The fields count in whole units and whole seconds, so `5/100ms` is said as 50 in 1 s, and `0.5/s` as 1 in 2 s. */
function policyOf({ amount: quota, windowMs, count }: Limit): string {
  const seconds = Math.ceil(windowMs / 1000 / (quota > 0 && quota < 1 ? quota : 1));
  const scaled = integer((quota * seconds * 1000) / windowMs + 1e-9);
  return `;q=${scaled};w=${integer(seconds)}${count === 'bytes' ? ';qu="content-bytes"' : ''}`;
}

/** What is the same in every response: a limit's item of `RateLimit-Policy`, and the start of its item of `RateLimit`. */
const items = new WeakMap<Limit, { policy: string; state: string }>();

function itemsOf(limit: Limit): { policy: string; state: string } {
  let known = items.get(limit);
  if (known === undefined) {
    const name = `"${limit.name.replace(/["\\]/g, '\\$&')}"`;
    known = { policy: name + policyOf(limit), state: `${name};r=` };
    items.set(limit, known);
  }
  return known;
}

/**
 * `RateLimit-Policy` and `RateLimit`, as in draft 11 of the IETF fields. There is a status for each limit.
 * A limit on a dry run is left out, or polite clients would obey it. `isInTokens` says what a cost is.
 */
export function limitFields(
  limits: readonly Limit[],
  statuses: readonly LimitStatus[],
  isInTokens: boolean,
): Record<string, string> | undefined {
  let policy = '';
  let state = '';
  for (let index = 0; index < limits.length; index++) {
    const limit = limits[index] as Limit;
    if (limit.dryRun) continue;
    const item = itemsOf(limit);
    const { remaining, resetMs } = statuses[index] as LimitStatus;
    const comma = policy ? ', ' : '';
    policy += comma + item.policy + (isInTokens && limit.count === 'cost' ? ';qu="tokens"' : '');
    state += `${comma}${item.state}${integer(remaining)};t=${integer(Math.ceil(resetMs / 1000))}`;
  }
  return policy ? { 'ratelimit-policy': policy, ratelimit: state } : undefined;
}

const STRING = String.raw`"(?:[ !#-[\]-~]|\\["\\])*"`;
const TOKEN = String.raw`[A-Za-z*][\w!#$%&'*+.^|~:/-]*`;
const VALUE = String.raw`${STRING}|${TOKEN}|-?\d+(?:\.\d+)?|:[\w+/=]*:|\?[01]`;
const NAMED_ITEM = String.raw`(?:${STRING}|${TOKEN})(?:; *[a-z*][a-z\d_.*-]*(?:=(?:${VALUE}))?)+`;
const NAMED_ITEMS = new RegExp(String.raw`^${NAMED_ITEM}(?:[ \t]*,[ \t]*${NAMED_ITEM})*$`);

/**
 * Restates a backend's own value of one of the two fields, so that it can stand in one list with ours. Up to draft 7
 * they read `limit=100, remaining=50, reset=5` and `100;w=60`. What has no known form is left out.
 */
function restated(value: string): string[] {
  if (NAMED_ITEMS.test(value)) return [value];
  const [remaining, reset] = [/\bremaining=(\d{1,15})\b/, /\breset=(\d{1,15})\b/].map(
    (form) => form.exec(value)?.[1],
  );
  if (remaining !== undefined)
    return [`"upstream";r=${remaining}${reset === undefined ? '' : `;t=${reset}`}`];
  return [...value.matchAll(/(?:^|,) *(\d{1,15}); *w=(\d{1,15})\b/g)].map(
    ([, quota, window], index) => `"upstream${index > 0 ? `-${index + 1}` : ''}";q=${quota};w=${window}`,
  );
}

/** One of our fields, after what the backend has put in the field of the same name. */
export function joinField(theirs: string | number | string[] | undefined, ours: string): string {
  if (theirs === undefined) return ours;
  return [...restated([theirs].flat().join(', ').trim()), ours].join(', ');
}
