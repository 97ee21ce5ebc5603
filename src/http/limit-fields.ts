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

/** `RateLimit-Policy` and `RateLimit`, as in draft 11 of the IETF fields. There is a status for each limit. */
export function limitFields(
  limits: readonly Limit[],
  statuses: readonly LimitStatus[],
): Record<string, string> {
  let policy = '';
  let state = '';
  for (let index = 0; index < limits.length; index++) {
    const item = itemsOf(limits[index] as Limit);
    const { remaining, resetMs } = statuses[index] as LimitStatus;
    const comma = index > 0 ? ', ' : '';
    policy += comma + item.policy;
    state += `${comma}${item.state}${integer(remaining)};t=${integer(Math.ceil(resetMs / 1000))}`;
  }
  return { 'ratelimit-policy': policy, ratelimit: state };
}
