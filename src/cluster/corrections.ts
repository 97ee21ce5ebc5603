import { payerOf } from '../core/admission/ledger.js';
import type { Account, Ticket } from '../core/capacity/state.js';
import { Alarm } from '../util/alarm.js';
import type { Clock } from '../util/clock.js';
import type { Correction } from './store.js';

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
