import type { Receipt } from '../../cluster/receipt.js';
import type { Limit } from '../../limits/limit.js';
import type { Refusal } from '../../limits/refusal.js';
import type { Flight } from './auto/controller.js';
import type { Queue } from './queue.js';

/**
 *     waiting ──> running ──> ended
 *        │          │  ↑        ↑
 *        │          ↓  returning│       a stream gives its slot back, and an upload takes one again
 *        │        slotless ─────┘
 *        └──> refused, or ended if its caller abandons it
 */
export type TicketState = 'waiting' | 'running' | 'slotless' | 'returning' | 'refused' | 'ended';

/** What a request's work says about the backend's health. */
export type Outcome = 'ok' | 'overload' | 'ignore';

/** What is known of a request only once it has run. */
export interface Settlement {
  /** The true cost. Without it the estimate stands. */
  cost?: number | undefined;
  outcome?: Outcome | undefined;
  /** The response's status and the size of its body. */
  status?: number | undefined;
  bytes?: number | undefined;
}

/** One request on its way through the scheduler. */
export class Ticket {
  state: TicketState = 'waiting';
  refusal: Refusal | undefined = undefined;
  /** Why a dry run, or a limit on one, would have refused it. Set on arrival, and only if it was let in. */
  wouldRefuse: Refusal | undefined = undefined;
  /** The limits that it spends on. A would-be refusal spends nothing on those that would have refused together. */
  spentOn: 'all' | 'enforced' | 'none' = 'none';
  /** The store's verdict on its limits, if there is a store and it has answered. */
  receipt: Receipt | undefined = undefined;
  /** The cost as last corrected; `cost` stays the estimate. */
  settledCost: number;
  /** Called once when it stops waiting or returning, unless its caller ended it. It must not throw. */
  onDecision: (() => void) | undefined = undefined;

  /** Its neighbours in its queue, which is a ring; and among its class's waiting or returning requests. */
  ahead: Ticket = this;
  behind: Ticket = this;
  previous: Ticket | undefined = undefined;
  next: Ticket | undefined = undefined;
  /** A neighbour in its queue was refused while it waited, so it was not its client's only request. */
  crowded = false;

  /** When it last took a slot, and how long it held one before that. */
  startedAt = 0;
  heldMs = 0;
  /** Under `concurrency: auto`, while it holds one. */
  flight: Flight | undefined = undefined;
  /** What its turn was charged and how, so that the difference can be settled the same way. */
  charge = 0;
  timed = false;
  classWeight = 1;
  classExpress = false;
  clientExpress = false;

  constructor(
    public queue: Queue,
    readonly cost: number,
    readonly limits: readonly Limit[],
    public arrivedAt: number,
  ) {
    this.settledCost = cost;
  }
}
