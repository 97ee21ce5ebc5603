import { Holds } from '../../util/holds.js';
import { RoundRobin } from '../tree/round-robin.js';
import type { Capacity } from './capacity.js';
import type { Client } from './client.js';
import type { Queue } from './queue.js';
import type { Ticket } from './ticket.js';
import type { TrafficClass } from './traffic-class.js';

/** What a turn is charged when it cost nothing or took no time. A turn for free would never be over. */
const FREE_CHARGE = 0.01;

export function chargeFor(amount: number): number {
  return amount > 0 ? amount : FREE_CHARGE;
}

/**
 * Decides who goes next: a round robin of classes, and in each class a round robin of queues.
 *
 * A queue with something waiting is either in its class's round robin or held; a class with such a queue in its
 * round robin is either in the top one or held. Caps are checked only when a turn comes, and whatever might lift
 * a hold simply ends it: if the cap still binds, the next turn holds it again.
 */
export class Dispatcher {
  waiting = 0;
  private readonly classes = new RoundRobin<TrafficClass>();
  private readonly heldQueues = new Holds<Queue>();
  private readonly heldClasses = new Holds<TrafficClass>();
  /** Queues held by the reserve. Each has something running, so there are no more of them than slots. */
  private readonly reserved = new Set<Queue>();
  private tokensAt = Infinity;

  constructor(private readonly capacity: Capacity) {}

  /** When time alone could let another request go. */
  get nextAt(): number {
    if (!this.capacity.hasSlot) return Infinity;
    return Math.min(this.tokensAt, this.heldQueues.nextAt, this.heldClasses.nextAt);
  }

  /** Whether a request that joined this queue and went at once would overtake someone. */
  isContended(queue: Queue): boolean {
    return this.classes.size > 0 || queue.cls.queues.size > 0 || queue.length > 0;
  }

  add(ticket: Ticket): void {
    const { queue } = ticket;
    const { cls } = queue;
    cls.add(ticket);
    this.count(queue.client, 1);
    if (queue.length > 1) return;
    const charge = this.estimate(ticket);
    cls.queues.join(queue, charge / queue.part);
    if (cls.waiting.size === 1) this.classes.join(cls, charge / cls.weight);
    else this.wakeClass(cls);
  }

  /** Takes out a request that will not run. The one behind it may need fewer tokens. */
  withdraw(ticket: Ticket): void {
    this.remove(ticket);
    this.wake(ticket.queue);
  }

  /** Starts the next request that capacity allows, if there is one. */
  dispatch(now: number): Ticket | undefined {
    this.tokensAt = Infinity;
    return this.waiting > 0 && this.capacity.hasSlot ? this.takeTurn(now) : undefined;
  }

  private takeTurn(now: number): Ticket | undefined {
    const { capacity } = this;
    for (let held = this.heldQueues.due(now); held; held = this.heldQueues.due(now)) this.wakeQueue(held);
    for (let held = this.heldClasses.due(now); held; held = this.heldClasses.due(now)) this.wakeClass(held);

    for (let cls = this.classes.next(); cls !== undefined; cls = this.classes.next()) {
      const queue = cls.queues.next() as Queue;
      const ticket = queue.first as Ticket;
      if (this.holdQueue(ticket, now) || this.holdClass(ticket, now)) continue;
      // The global bucket is saved for the request whose turn it is, so cheaper ones cannot starve it.
      const wait = capacity.bucket?.wait(ticket.cost, now) ?? 0;
      if (wait === 0) return this.start(ticket, now);
      this.tokensAt = now + wait;
      break;
    }
    return undefined;
  }

  /** Corrects a request's turn to what it should have been charged. */
  recharge(ticket: Ticket, amount: number): void {
    const { queue } = ticket;
    const difference = chargeFor(amount) - ticket.charge;
    if (difference === 0 || ticket.timed !== this.capacity.timed) return;
    ticket.charge += difference;
    queue.cls.queues.settle(queue, difference, queue.part, ticket.clientExpress);
    const paidRounds = (difference * queue.cls.weight) / ticket.classWeight;
    if (!ticket.clientExpress) queue.cls.queues.unpaidRounds -= paidRounds;
    this.classes.settle(queue.cls, difference, ticket.classWeight, ticket.classExpress);
  }

  /** Credit and debt mean nothing once the unit of charge has changed. */
  restart(classes: Iterable<TrafficClass>): void {
    this.classes.restart();
    for (const cls of classes) cls.queues.restart();
  }

  reweigh(cls: TrafficClass, factor: number): void {
    this.classes.reweigh(cls, factor);
  }

  /** Ends every hold that a change to this queue's slots or tokens might lift. */
  wake({ client, cls }: Queue): void {
    if (this.heldQueues.size > 0) {
      for (let queue = client.queues; queue !== undefined; queue = queue.sibling) this.wakeQueue(queue);
      for (const queue of this.reserved) this.wakeQueue(queue);
    }
    if (this.heldClasses.has(cls)) this.wakeClass(cls);
  }

  wakeAll(): void {
    for (const queue of this.heldQueues.all()) this.wakeQueue(queue);
    for (const cls of this.heldClasses.all()) this.wakeClass(cls);
  }

  private start(ticket: Ticket, now: number): Ticket {
    const { queue } = ticket;
    const { cls } = queue;
    ticket.timed = this.capacity.timed;
    ticket.charge = this.estimate(ticket);
    ticket.clientExpress = cls.queues.serve(queue, ticket.charge, queue.part);
    this.serveClass(ticket);
    this.remove(ticket);
    this.capacity.spend(queue, ticket.cost, now);
    this.capacity.takeSlot(ticket, now);
    return ticket;
  }

  /**
   * Where each client has the weight, a banked turn was paid for in the round in which it was banked. But no
   * lane limits a queue that is alone: if that waits on, the class pays again, or it could keep the turn for ever.
   */
  private serveClass(ticket: Ticket): void {
    const { queue, charge, clientExpress } = ticket;
    const { cls } = queue;
    const { queues } = cls;
    const perClient = cls.settings.weightPer === 'client';
    const prepaid = perClient && clientExpress && (queues.size > 1 || queue.length === 1);
    ticket.classWeight = prepaid ? Infinity : cls.weightWith(queues.size);
    if (!perClient) queues.unpaidRounds = 0;
    const due = perClient && !clientExpress ? queues.payForRounds(charge) : charge;
    ticket.classExpress = this.classes.serve(cls, charge, ticket.classWeight * (charge / due));
  }

  private estimate({ cost, queue }: Ticket): number {
    const { timed, serviceMs } = this.capacity;
    return chargeFor(timed ? (queue.client.serviceMs ?? serviceMs ?? 1) : cost);
  }

  private remove(ticket: Ticket): void {
    const { queue } = ticket;
    queue.cls.remove(ticket);
    this.count(queue.client, -1);
    if (queue.length > 0) return;
    this.unhold(queue);
    this.leave(queue);
  }

  private count(client: Client, waiting: number): void {
    this.waiting += waiting;
    this.capacity.activity.change(client, waiting, 0);
  }

  private leave(queue: Queue): void {
    const { cls } = queue;
    cls.queues.leave(queue);
    if (cls.queues.size > 0) return;
    this.classes.leave(cls);
    this.heldClasses.delete(cls);
  }

  private holdQueue(ticket: Ticket, now: number): boolean {
    const { queue } = ticket;
    let wait = this.capacity.clientWait(ticket, now);
    if (wait === 0) {
      if (!this.capacity.isReservedAgainst(queue)) return false;
      this.reserved.add(queue);
      wait = Infinity;
    }
    this.heldQueues.add(queue, now + wait);
    this.leave(queue);
    return true;
  }

  private holdClass({ queue: { cls }, cost }: Ticket, now: number): boolean {
    const wait = this.capacity.classWait(cls, cost, now);
    if (wait === 0) return false;
    this.heldClasses.add(cls, now + wait);
    this.classes.leave(cls);
    return true;
  }

  private unhold(queue: Queue): void {
    this.heldQueues.delete(queue);
    if (this.reserved.size > 0) this.reserved.delete(queue);
  }

  private wakeQueue(queue: Queue): void {
    if (!this.heldQueues.has(queue)) return;
    this.unhold(queue);
    queue.cls.queues.resume(queue, this.estimate(queue.first as Ticket) / queue.part);
    this.wakeClass(queue.cls);
  }

  private wakeClass(cls: TrafficClass): void {
    if (this.classes.has(cls)) return;
    this.heldClasses.delete(cls);
    const ticket = cls.queues.next()?.first as Ticket;
    this.classes.resume(cls, this.estimate(ticket) / cls.weight);
  }
}
