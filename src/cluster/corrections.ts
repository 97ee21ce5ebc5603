import { payerOf } from '../core/admission/ledger.js';
import type { Account, Ticket } from '../core/capacity/state.js';
import { type Limit, wholeMs } from '../limits/limit.js';
import { Alarm } from '../util/alarm.js';
import type { Clock } from '../util/clock.js';
import type { Correction, Standing } from './store.js';

/** How long the charges of running requests gather before they go to the store. */
export const BATCH_MS = 100;

/** Corrections that have yet to be sent. A request's like ones add up, and a payer's go in one call. */
export class Corrections {
  private readonly unsent = new Map<Ticket, Correction[]>();
  private readonly alarm: Alarm;

  constructor(
    private readonly clock: Clock,
    private readonly deliver: (payer: Account, corrections: Correction[]) => void,
  ) {
    this.alarm = new Alarm(clock, () => this.send());
  }

  add(ticket: Ticket, correction: Correction): void {
    const { limit, spentAt, carriesOver } = correction;
    const earlier = this.unsent.get(ticket);
    const like = earlier?.find(
      (one) => one.limit === limit && one.spentAt === spentAt && one.carriesOver === carriesOver,
    );
    if (like !== undefined) like.difference += correction.difference;
    else if (earlier !== undefined) earlier.push(correction);
    else {
      this.unsent.set(ticket, [correction]);
      const now = this.clock.now();
      if (carriesOver) this.alarm.ringBy(now + BATCH_MS, now);
    }
  }

  /** Sends those of these requests, or else of all. */
  send(tickets: Iterable<Ticket> = this.unsent.keys()): void {
    if (this.unsent.size === 0) return;
    const byPayer = new Map<Account, Correction[]>();
    for (const ticket of tickets) {
      for (const correction of this.unsent.get(ticket) ?? []) {
        const payer = payerOf(ticket, correction.limit);
        if (!byPayer.get(payer)?.push(correction)) byPayer.set(payer, [correction]);
      }
      this.unsent.delete(ticket);
    }
    if (this.unsent.size === 0) this.alarm.clear();
    for (const [payer, corrections] of byPayer) this.deliver(payer, corrections);
  }
}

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
