import type { Ticket } from '../capacity/state.js';

/** Decisions on tickets, kept until the state is consistent and their owners can be told. */
export class Decisions {
  /** Only the first `count` are pending. The array keeps its length, since shrinking one is slow. */
  private readonly tickets: (Ticket | undefined)[] = [];
  private count = 0;
  private announcing = false;

  add(ticket: Ticket): void {
    this.tickets[this.count++] = ticket;
  }

  /** Tells owners of the decisions made, in order. Decisions that they cause join the same run. */
  announce(): void {
    if (this.count === 0 || this.announcing) return;
    this.announcing = true;
    try {
      for (let index = 0; index < this.count; index++) {
        const ticket = this.tickets[index];
        this.tickets[index] = undefined;
        if (ticket === undefined || ticket.state === 'returning') continue;
        const { onDecision } = ticket;
        ticket.onDecision = undefined;
        onDecision?.();
      }
      this.count = 0;
    } finally {
      this.announcing = false;
    }
  }
}
