import type { Settlement } from '../capacity/state.js';
import { checkAmount, checkSettlement } from './arguments.js';

/** A function by which work says what is known of it, for `holder` to settle when it ends. Later calls overwrite earlier fields. */
export function reporterTo(holder: { settlement: Settlement | undefined }): (settlement: Settlement) => void {
  return (settlement) => {
    checkSettlement(settlement);
    const given = Object.entries(settlement).filter(([, value]) => value !== undefined);
    holder.settlement = { ...holder.settlement, ...Object.fromEntries(given) };
  };
}

/** Collects what a handler says of its own work. */
export class SettlementCollector {
  settlement: Settlement | undefined = undefined;
  /** The sum of its charges, and who is told when that grows. */
  charged = 0;
  readonly onCharge: (() => void)[] = [];

  /** Made on demand, since most work reports nothing. */
  get report(): (settlement: Settlement) => void {
    return reporterTo(this);
  }

  get charge(): (amount: number) => void {
    return (amount) => {
      checkAmount('amount', amount);
      this.charged += amount;
      for (const listener of this.onCharge) listener();
    };
  }
}
