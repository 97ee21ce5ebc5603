import type { Payer } from '../core/admission/budgets.js';
import { chargeOf, neededFor, payerOf } from '../core/admission/ledger.js';
import type { Account } from '../core/capacity/state.js';
import { Client, type Ticket } from '../core/capacity/state.js';
import type { Limit } from '../limits/limit.js';
import type { Clock } from '../util/clock.js';
import { Corrections, Debts } from './corrections.js';
import { blocks, type Channel, type JudgedCharge, StoreReceipt, spentOf } from './receipt.js';
import { RecentRefusals } from './recent-refusals.js';
import type { Charge, Correction, Judgement, Standing, StoreLink } from './store.js';

const ENFORCED = { dryRun: false };

function chargesOf({ limits, cost }: Ticket): Charge[] {
  return limits.map((limit) => ({ limit, needed: neededFor(limit, cost), amount: chargeOf(limit, cost) }));
}

/** The items that one of a request's accounts pays for. */
function paidBy<T extends { limit: Limit }>(account: Account, ticket: Ticket, items: readonly T[]): T[] {
  return items.filter(({ limit }) => payerOf(ticket, limit) === account);
}

const nameOf = (account: Account): Payer => ({ key: account.key, isGroup: !(account instanceof Client) });
const checkOnly = (charge: Charge): Charge => ({ ...charge, isCheckOnly: true });

/** Has the store judge requests, but for those that it has just refused the like of. */
export class SharedLimits {
  private readonly refusals = new RecentRefusals();
  private readonly unanswered = new Set<Promise<void>>();
  private readonly debts = new Debts();
  private readonly corrections: Corrections;

  constructor(
    private readonly link: StoreLink,
    private readonly clock: Clock,
  ) {
    this.corrections = new Corrections(clock, (payer, all) => this.correct(payer, all));
  }

  /** An earlier refusal that holds for this request too. */
  recall(ticket: Ticket, now: number): StoreReceipt | undefined {
    return this.refusals.find(ticket, chargesOf, now);
  }

  /** Calls back with the store's verdict and the time of it, or with no verdict if the store has failed. */
  ask(ticket: Ticket, done: (receipt: StoreReceipt | undefined, now: number) => void): void {
    const { link, clock, refusals } = this;
    const { queue, groupAccount } = ticket;
    const call = refusals.nextCall();
    const judging = groupAccount
      ? this.chargeBoth(ticket, groupAccount, call)
      : this.charge(queue.client, chargesOf(ticket));
    const answered = judging.then(
      (judged) => {
        const now = clock.now();
        const receipt = new StoreReceipt(judged, now, this.channelFor(ticket));
        if (blocks(judged, ENFORCED)) refusals.add(ticket, receipt, judged, call, now);
        done(receipt, now);
      },
      (error) => {
        link.fail(error);
        done(undefined, clock.now());
      },
    );
    this.track(answered);
  }

  /** Forgets the refusals and debts of an account whose budgets have been given back. */
  forgive(account: Account): void {
    this.refusals.noteCorrection(account);
    this.debts.forgive(account);
  }

  /** Sends what is unsent. Resolves when the store has answered every call, and every correction that an answer led to. */
  async settled(): Promise<void> {
    this.corrections.send();
    while (this.unanswered.size > 0) await Promise.allSettled(this.unanswered);
  }

  private async charge(account: Account, charges: readonly Charge[]): Promise<JudgedCharge[]> {
    if (charges.length === 0) return [];
    const judgement = await this.link.connection.charge(nameOf(account), charges);
    const { at, standings } = judgement;
    this.hear(account, charges, judgement);
    return charges.map((charge, index) => ({ ...charge, ...(standings[index] as Standing), at }));
  }

  /**
   * A client's balances and its group's may lie on different servers, so they take a step each. The client's goes first,
   * and is given back if the group's refuses. In the other order, a request that its own limit refuses would hold some
   * of the group's budget for a moment, and a flood of them would get colleagues refused.
   */
  private async chargeBoth(ticket: Ticket, group: Account, call: number): Promise<JudgedCharge[]> {
    const { client } = ticket.queue;
    const charges = chargesOf(ticket);
    let ofClient = await this.charge(client, paidBy(client, ticket, charges));
    const spent = spentOf(ofClient);
    // The group is asked even about a refused request, whose caller is told the longest wait and what remains.
    const forGroup = paidBy(group, ticket, charges).map((one) =>
      blocks(ofClient, one.limit) ? checkOnly(one) : one,
    );
    const ofGroup = await this.charge(group, forGroup).catch((error) => {
      this.giveBack(client, spent);
      throw error;
    });
    this.giveBack(
      client,
      spent.filter(({ limit }) => blocks(ofGroup, limit)),
    );
    // The client's wait may have been caused by its other requests, which have since given back what they held.
    if (
      blocks(ofClient, ENFORCED) &&
      blocks(ofGroup, ENFORCED) &&
      this.refusals.isCorrectedSince(client, call)
    )
      ofClient = await this.charge(client, ofClient.map(checkOnly));
    const judged = [...ofClient, ...ofGroup];
    return charges.map(({ limit }) => judged.find((one) => one.limit === limit) as JudgedCharge);
  }

  private giveBack(account: Account, spent: readonly JudgedCharge[]): void {
    for (const charge of spent) {
      this.debts.expect(account, charge.limit, -charge.amount, charge.remaining);
      charge.remaining += charge.amount;
    }
    this.correct(
      account,
      spent.map(({ limit, amount, at }) => ({ limit, difference: -amount, spentAt: at })),
    );
  }

  private channelFor(ticket: Ticket): Channel {
    const { corrections, debts } = this;
    return {
      note(correction, remaining) {
        const { limit, difference } = correction;
        debts.expect(payerOf(ticket, limit), limit, difference, remaining);
        corrections.add(ticket, correction);
      },
      send: () => corrections.send([ticket]),
      debtMs: (limit, localMs, now) => debts.waitOf(payerOf(ticket, limit), limit, localMs, now),
    };
  }

  /** While the store is down a correction is dropped, and the estimate stands there. */
  private correct(account: Account, corrections: readonly Correction[]): void {
    const { link, debts } = this;
    if (corrections.length === 0) return;
    this.refusals.noteCorrection(account);
    const confirm = (judgement?: Judgement): void => {
      for (const { limit, difference } of corrections) debts.confirm(account, limit, difference);
      if (judgement !== undefined) this.hear(account, corrections, judgement);
    };
    const fail = (error: Error): void => {
      confirm();
      link.fail(error);
    };
    if (link.up) this.track(link.connection.correct(nameOf(account), corrections).then(confirm, fail));
    else confirm();
  }

  private hear(account: Account, items: readonly { limit: Limit }[], { standings }: Judgement): void {
    const now = this.clock.now();
    for (const [index, { limit }] of items.entries())
      this.debts.hear(account, limit, standings[index] as Standing, now);
  }

  private track(call: Promise<void>): void {
    this.unanswered.add(call);
    call.finally(() => this.unanswered.delete(call));
  }
}
