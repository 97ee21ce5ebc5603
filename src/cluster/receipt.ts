import { type Limit, wholeMs } from '../limits/limit.js';
import { type LimitStatus, type Refusal, refusalOf } from '../limits/refusal.js';
import type { Charge, Correction, Judgement, Standing } from './store.js';

/** What the store said of one request. It answers for the request from then on, and passes corrections back. */
export class Receipt {
  private corrections: Correction[] = [];

  constructor(
    private readonly charges: readonly Charge[],
    private readonly judgement: Judgement,
    private readonly receivedAt: number,
    private readonly correct: (corrections: Correction[]) => void,
  ) {}

  /** Why the request may not pass those of its limits whose `dryRun` is as given, as it stands by `now`. */
  refusal(dryRun: boolean, now: number): Refusal | undefined {
    let longest = 0;
    let strictest: Limit | undefined;
    for (const [index, { limit }] of this.charges.entries()) {
      const wait = wholeMs(this.standing(index).waitMs - (now - this.receivedAt));
      if (limit.dryRun !== dryRun || wait <= longest) continue;
      longest = wait;
      strictest = limit;
    }
    return strictest && refusalOf('limit', longest, strictest);
  }

  /** Whether a request with these charges would have had to wait at least as long as this one. */
  covers(charges: readonly Charge[]): boolean {
    const isCovered = ({ limit, needed }: Charge, index: number): boolean =>
      limit === charges[index]?.limit && needed <= charges[index].needed;
    return charges.length === this.charges.length && this.charges.every(isCovered);
  }

  status(now: number): LimitStatus[] {
    return this.charges.map(({ limit: { name, count, amount: quota, windowMs } }, index) => {
      const { remaining, resetMs } = this.standing(index);
      return {
        name,
        count,
        quota,
        windowMs,
        remaining: Math.max(0, Math.floor(remaining + 1e-9)),
        resetMs: wholeMs(resetMs - (now - this.receivedAt)),
      };
    });
  }

  /** Notes a change to what the request spent or, with `isNew`, a spend made now. `send` passes them on together. */
  note(limit: Limit, difference: number, isNew = false): void {
    this.corrections.push({ limit, difference, spentAt: isNew ? undefined : this.judgement.at });
    const standing = this.standing(this.charges.findIndex((charge) => charge.limit === limit));
    standing.remaining = Math.min(limit.burst, standing.remaining - difference);
  }

  /** Gives back what the store spent for a request that was refused before the verdict came. */
  cancel(): void {
    if (this.refusal(false, this.receivedAt) !== undefined) return;
    const isOverDry = this.refusal(true, this.receivedAt) !== undefined;
    for (const { limit, amount } of this.charges)
      if (amount > 0 && !(limit.dryRun && isOverDry)) this.note(limit, -amount);
    this.send();
  }

  send(): void {
    if (this.corrections.length > 0) this.correct(this.corrections);
    this.corrections = [];
  }

  private standing(index: number): Standing {
    return this.judgement.standings[index] as Standing;
  }
}
