import type { Outcome, Settlement, Ticket } from '../../core/capacity/state.js';
import type { Gate } from '../gate.js';
import { discountWaiting } from '../outcome.js';
import { ClientWait, type Direction, type WaitingRequest } from './client-wait.js';

/** An admitted request's hold on a slot. It keeps the backend's time apart from the client's, and charges for both. */
export class Slot implements WaitingRequest {
  readonly admittedAt: number;
  /** Most requests never wait on their client, and never get one. */
  private wait: ClientWait | undefined = undefined;

  constructor(
    private readonly gate: Gate,
    private readonly ticket: Ticket,
    private readonly owner: {
      onOutOfPatience(): void;
      beforeSlotIsFreed(): void;
      guard(step: () => void): void;
    },
  ) {
    this.admittedAt = ticket.startedAt;
  }

  get isHeld(): boolean {
    return this.ticket.state === 'running';
  }

  get siblings(): number {
    const { client } = this.ticket.queue;
    return client.running + this.gate.streams.countOf(client.key);
  }

  get isContended(): boolean {
    return this.gate.engine.waiting > this.ticket.queue.client.waiting;
  }

  onOutOfPatience(): void {
    this.owner.guard(() => this.owner.onOutOfPatience());
  }

  waitOnClient(direction: Direction, waiting: boolean): void {
    if (waiting) this.wait ??= new ClientWait(this.gate.engine.clock, this);
    this.wait?.set(direction, waiting, this.isHeld);
  }

  /** Frees the slot of a request that stays open. `status` is that of the backend's answer, if it has given one. */
  giveBack(outcome: Outcome, status?: number): void {
    this.owner.beforeSlotIsFreed();
    this.gate.engine.giveSlotBack(this.ticket, this.account(outcome), status);
  }

  /** Asks for a slot again, ahead of the queue. `then` is never called if the request ends first. */
  retake(then: () => void): void {
    this.gate.engine.retakeSlot(this.ticket);
    if (this.isHeld) then();
    else this.ticket.onDecision = then;
  }

  /** Call just before the ticket is ended. Returns the settlement as the scheduler is to hear it. */
  close(settlement: Settlement, outcome: Outcome): Settlement {
    const told = this.account(outcome);
    settlement.outcome ??= told;
    return settlement;
  }

  /** Charges for the time spent waiting on the client. Returns what `outcome` says of the backend, given that wait. */
  private account(outcome: Outcome): Outcome {
    const { ticket, gate } = this;
    const { engine, slotPrice } = gate;
    const waitedMs = this.wait?.reset() ?? 0;
    if (!this.isHeld) return outcome;
    const heldMs = engine.clock.now() - ticket.startedAt;
    if (waitedMs > 0) engine.surcharge(ticket, slotPrice.of(waitedMs));
    const told = discountWaiting(outcome, waitedMs, heldMs);
    if (told === 'ok') slotPrice.learn(ticket.settledCost, heldMs - waitedMs);
    return told;
  }
}
