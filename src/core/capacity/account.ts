import type { Balance } from '../../limits/limit.js';

const NO_BALANCES: readonly Balance[] = [];

/** Whoever has balances under limits: a client, or an outermost group. There can be 100,000, so each field counts. */
export class Account {
  /** Its requests that have not ended: waiting, running, or open without a slot. */
  open = 0;
  balances: readonly Balance[] = NO_BALANCES;

  /** Its place in its table. */
  tier = 0;
  previous: this | undefined = undefined;
  next: this | undefined = undefined;
  listedAt: number;

  constructor(
    readonly key: string,
    readonly firstSeen: number,
  ) {
    this.listedAt = firstSeen;
  }

  /** Whether forgetting it would hand it no budget that it has not got anyway. */
  hasFullBudgets(now: number): boolean {
    return this.balances.every((balance) => isFull(balance, now));
  }
}

export function isFull(balance: Balance<{ burst: number }>, now: number): boolean {
  return balance.remaining(now) >= balance.terms.burst;
}
