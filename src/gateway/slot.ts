import type { Outcome } from '../core/capacity/settlement.js';
import type { Ticket } from '../core/capacity/state.js';
import type { Engine } from '../core/engine/engine.js';
import { discountWaiting, outcomeOf } from '../http/outcome.js';
import { PATIENCE_MS } from '../http/streams.js';
import { systemClock } from '../util/clock.js';

export type Direction = 'upload' | 'download';

/** An admitted request's hold on its slot, which lasts only while it is the backend that is being waited for. */
export class Slot {
  readonly admittedAt: number;
  private upload = false;
  private download = false;
  private waitedMs = 0;
  private waitingSince = 0;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly engine: Engine,
    private readonly ticket: Ticket,
    private readonly onChange: (held: boolean) => void,
  ) {
    this.admittedAt = ticket.startedAt;
  }

  get held(): boolean {
    return this.ticket.state === 'running';
  }

  /** Says whether the gateway is now waiting on the client, for its body or for it to read. */
  waitOnClient(direction: Direction, waiting: boolean): void {
    this[direction] = waiting;
    const stalled = this.held && (this.upload || this.download);
    if (stalled === (this.timer !== undefined)) return;
    if (stalled) {
      this.waitingSince = systemClock.now();
      this.timer = setTimeout(() => this.giveBack(), Math.max(1, PATIENCE_MS - this.waitedMs));
    } else {
      this.stopTimer();
      this.waitedMs += systemClock.now() - this.waitingSince;
      // Waits that are each too short for a timer add up too.
      if (this.waitedMs >= PATIENCE_MS) this.giveBack();
    }
  }

  /** What an outcome says of the backend, given how long the client has been waited for. */
  discount(outcome: Outcome): Outcome {
    if (this.waitedMs === 0 && this.timer === undefined) return outcome;
    const now = systemClock.now();
    const waitedMs = this.waitedMs + (this.timer === undefined ? 0 : now - this.waitingSince);
    return discountWaiting(outcome, waitedMs, now - this.ticket.startedAt);
  }

  /** `status` is that of a stream's head, which is the backend's answer. Without it, nothing is learnt of the backend. */
  giveBack(status?: number): void {
    const outcome = status === undefined ? 'ignore' : this.discount(outcomeOf(status));
    this.stopTimer();
    if (!this.held) return;
    this.engine.giveSlotBack(this.ticket, outcome, status);
    this.onChange(false);
  }

  /** Resolves when the slot is held again, and never if the request ends first. */
  retake(): Promise<void> {
    return new Promise((resolve) => {
      const taken = (): void => {
        this.waitedMs = 0;
        this.onChange(true);
        resolve();
      };
      this.engine.retakeSlot(this.ticket);
      if (this.held) taken();
      else this.ticket.onDecision = taken;
    });
  }

  stopTimer(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}
