import type { TokenBucket } from '../../limits/token-bucket.js';
import type { Link } from '../../util/list.js';
import { Flow } from '../tree/round-robin.js';
import type { Client } from './client.js';
import type { Ticket } from './ticket.js';
import type { TrafficClass } from './traffic-class.js';

/**
 * One client's requests in one class, first in, first out. Its class adds and removes them. They form a ring, so
 * that an idle queue is small: the one ahead of the first is the last.
 */
export class Queue extends Flow {
  first: Ticket | undefined = undefined;
  length = 0;
  /** The cost of all that wait. */
  cost = 0;
  running = 0;
  /** With a store, the part of its client's service that this gateway is to give: its weight in the round robin. */
  part = 1;
  /** The bucket of a `perClient.rate` that the class overrides. */
  pace: TokenBucket | undefined = undefined;
  lengthLink: Link<Queue> | undefined = undefined;

  constructor(
    readonly client: Client,
    readonly cls: TrafficClass,
    readonly sibling: Queue | undefined,
  ) {
    super();
  }

  push(ticket: Ticket): void {
    const { first } = this;
    this.length++;
    this.cost += ticket.cost;
    if (first === undefined) {
      this.first = ticket;
      return;
    }
    ticket.ahead = first.ahead;
    ticket.behind = first;
    first.ahead.behind = ticket;
    first.ahead = ticket;
  }

  remove(ticket: Ticket): void {
    if (--this.length === 0) {
      this.first = undefined;
      this.cost = 0;
      return;
    }
    const { ahead, behind } = ticket;
    this.cost -= ticket.cost;
    if (this.first === ticket) this.first = behind;
    ahead.behind = behind;
    behind.ahead = ahead;
    ticket.ahead = ticket.behind = ticket;
  }
}
