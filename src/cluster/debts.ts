import type { Account } from '../core/capacity/state.js';
import { type Limit, wholeMs } from '../limits/limit.js';
import type { Standing } from './store.js';

interface Heard {
  /** What the store last said remains, and when it expected any debt to be over. */
  remaining: number;
  debtUntil: number;
  /** This gateway's corrections that the store has yet to answer. */
  unanswered: number;
}

/** What this gateway knows of the shared balances whose costs it has corrected, so that it can tell a debt without asking. */
export class Debts {
  private readonly byAccount = new WeakMap<Account, Map<string, Heard>>();

  /** Counts a correction from before it is sent. `remaining` is used if nothing newer is known. */
  expect(account: Account, limit: Limit, difference: number, remaining: number): void {
    if (limit.count !== 'cost') return;
    const known = this.of(account, limit);
    if (known !== undefined) known.unanswered += difference;
    else {
      const all = this.byAccount.get(account) ?? new Map<string, Heard>();
      all.set(limit.name, { remaining, debtUntil: -Infinity, unanswered: difference });
      this.byAccount.set(account, all);
    }
  }

  /** Call when an expected correction has been answered, or lost. */
  confirm(account: Account, limit: Limit, difference: number): void {
    const known = this.of(account, limit);
    if (known === undefined) return;
    known.unanswered -= difference;
    known.remaining -= difference;
  }

  hear(account: Account, limit: Limit, { remaining, debtMs }: Standing, now: number): void {
    const known = this.of(account, limit);
    if (known === undefined) return;
    known.remaining = remaining;
    known.debtUntil = now + debtMs;
  }

  /** Its balances have been given back, so what the store last said of them no longer holds. */
  forgive(account: Account): void {
    for (const known of this.byAccount.get(account)?.values() ?? []) known.remaining = Infinity;
  }

  /**
   * How long a balance will be in debt. The store's figure may be old, and the balance have refilled since. So a debt
   * that the store has not reported is believed only if this gateway's own requests make one too, of `localMs`.
   */
  waitOf(account: Account, limit: Limit, localMs: number, now: number): number {
    const known = this.of(account, limit);
    if (known === undefined || known.remaining >= known.unanswered) return 0;
    return wholeMs(known.debtUntil - now) || localMs;
  }

  private of(account: Account, { name, count }: Limit): Heard | undefined {
    return count === 'cost' ? this.byAccount.get(account)?.get(name) : undefined;
  }
}
