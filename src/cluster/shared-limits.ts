import { chargeOf, neededFor } from '../core/admission/ledger.js';
import type { Client, Ticket } from '../core/capacity/state.js';
import type { Clock } from '../util/clock.js';
import type { Line } from './line.js';
import { Receipt } from './receipt.js';
import type { Charge, Correction } from './store.js';

/** How many of a client's refusals are remembered: one for each set of limits and cost that it keeps trying. */
const REMEMBERED = 8;

function chargesOf({ limits, cost }: Ticket): Charge[] {
  return limits.map((limit) => ({ limit, needed: neededFor(limit, cost), amount: chargeOf(limit, cost) }));
}

/** Has the store judge requests, but for those that it has just refused the like of. */
export class SharedLimits {
  private readonly refusals = new WeakMap<Client, Receipt[]>();
  /** Calls to the store are numbered. A refusal from before its client's last correction may no longer hold. */
  private calls = 0;
  private readonly lastCorrection = new WeakMap<Client, number>();
  private readonly unanswered = new Set<Promise<void>>();

  constructor(
    private readonly line: Line,
    private readonly clock: Clock,
  ) {}

  /** An earlier refusal that holds for this request too. */
  recall(ticket: Ticket, now: number): Receipt | undefined {
    const known = this.refusals.get(ticket.queue.client);
    if (known === undefined) return undefined;
    const charges = chargesOf(ticket);
    return known.find((receipt) => receipt.covers(charges) && receipt.refusal(false, now) !== undefined);
  }

  /** Calls back with the store's verdict and the time of it, or with no verdict if the store has failed. */
  ask(ticket: Ticket, done: (receipt: Receipt | undefined, now: number) => void): void {
    const { line, clock } = this;
    const { client } = ticket.queue;
    const charges = chargesOf(ticket);
    const call = ++this.calls;
    const answered = line.connection.charge(client.key, charges).then(
      (judgement) => {
        const now = clock.now();
        const receipt = new Receipt(charges, judgement, now, (all) => this.correct(client, all));
        if (receipt.refusal(false, now) !== undefined && call > (this.lastCorrection.get(client) ?? 0))
          this.remember(client, receipt, now);
        done(receipt, now);
      },
      (error) => {
        line.fail(error);
        done(undefined, clock.now());
      },
    );
    this.track(answered);
  }

  /** Resolves when the store has answered every call, and every correction that an answer led to. */
  async settled(): Promise<void> {
    while (this.unanswered.size > 0) await Promise.allSettled(this.unanswered);
  }

  private track(call: Promise<void>): void {
    this.unanswered.add(call);
    call.finally(() => this.unanswered.delete(call));
  }

  private remember(client: Client, receipt: Receipt, now: number): void {
    const holding = (this.refusals.get(client) ?? []).filter((old) => old.refusal(false, now) !== undefined);
    this.refusals.set(client, [receipt, ...holding].slice(0, REMEMBERED));
  }

  /** While the store is down a correction is dropped, and the estimate stands there. */
  private correct(client: Client, corrections: Correction[]): void {
    const { line } = this;
    this.refusals.delete(client);
    this.lastCorrection.set(client, ++this.calls);
    if (line.up)
      this.track(line.connection.correct(client.key, corrections).catch((error) => line.fail(error)));
  }
}
