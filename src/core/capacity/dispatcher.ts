import { Holds } from '../../util/holds.js';
import type { Node } from '../tree/node.js';
import { chargeFor, Tree } from '../tree/tree.js';
import { countInBacklog } from './backlog.js';
import type { Capacity } from './capacity.js';
import { LightQueues } from './light-queues.js';
import { Queue, type Ticket, type TrafficClass } from './state.js';

/**
 * Starts the request whose turn it is, when capacity allows. The tree gives the order.
 *
 * Caps are checked only when a turn comes. A queue or a class that its own cap holds then leaves the round robin, and
 * whatever might lift a hold simply ends it: if the cap still binds, the next turn holds it again.
 */
export class Dispatcher {
  readonly tree = new Tree<Queue>((queue) => this.estimate(queue));
  private readonly holds = new Holds<Node>();
  /** Only while there is a top-level reserve. */
  private light: LightQueues | undefined = undefined;
  private tokensAt = Infinity;

  constructor(private readonly capacity: Capacity) {}

  get waiting(): number {
    return this.tree.waiting;
  }

  /** When time alone could let another request go. */
  get nextAt(): number {
    return this.capacity.hasSlot ? Math.min(this.tokensAt, this.holds.nextAt) : Infinity;
  }

  /** Follows a new policy, which `capacity` has already. */
  configure(classes: readonly TrafficClass[]): void {
    this.light = this.capacity.reserves.spare > 0 ? new LightQueues(this.capacity) : undefined;
    if (this.light === undefined) return;
    for (const cls of classes) for (const { queue } of cls.arrivals) this.light.offer(queue);
  }

  /** Given that a slot is free for this queue, whether a request that joined it and went at once would overtake someone. */
  isContended(queue: Queue): boolean {
    return this.tokensAt < Infinity || queue.cls.members.size > 0 || queue.waiting > 0;
  }

  add(ticket: Ticket): void {
    const { queue } = ticket;
    queue.push(ticket);
    queue.cls.arrivals.push(ticket);
    this.tree.add(queue);
    this.count(queue, 1);
    this.light?.offer(queue);
  }

  /** Takes out a request that will not run. The one behind it may need fewer tokens. */
  withdraw(ticket: Ticket): void {
    this.remove(ticket);
    this.wake(ticket.queue);
  }

  /** Given that a slot is free, starts the next request that may have it, if there is one. */
  dispatch(now: number): Ticket | undefined {
    const { capacity, holds, tree } = this;
    this.tokensAt = Infinity;
    if (tree.waiting === 0) return undefined;
    if (holds.size > 0) this.releaseDue(now);

    for (;;) {
      const isShared = capacity.hasSharedSlot;
      const queue = isShared ? tree.next() : this.nextForReserve(now);
      if (queue === undefined) return undefined;
      const { cls } = queue;
      const ticket = queue.first as Ticket;
      if ((capacity.timed || cls.settings.hasCaps) && this.holdIfCapped(ticket, now)) continue;
      // The global bucket is saved for the request whose turn it is, so cheaper ones cannot starve it.
      const wait = capacity.bucket?.wait(ticket.cost, now) ?? 0;
      if (wait > 0) {
        this.tokensAt = now + wait;
        return undefined;
      }
      if (isShared) tree.serve(cls, queue, ticket);
      else this.chargeReserved(ticket);
      return this.start(ticket, now);
    }
  }

  /** Corrects a request's turn to what it should have been charged. */
  recharge(ticket: Ticket, amount: number): void {
    const { queue, timed } = ticket;
    if (timed === this.capacity.timed) this.tree.settle(queue.cls, queue, ticket, chargeFor(amount));
  }

  /** Ends every hold that a change to this queue's slots or tokens might lift. */
  wake(queue: Queue): void {
    if (this.holds.size > 0 || this.light !== undefined) this.releaseAround(queue);
  }

  private releaseAround({ client, cls }: Queue): void {
    for (let queue = client.queues; queue !== undefined; queue = queue.sibling) this.release(queue);
    this.release(cls);
  }

  wakeAll(): void {
    for (const node of this.holds.all()) this.release(node);
  }

  /** With only reserved slots free, those who may not have one stay in the round robin, so that their weights still hold. */
  private nextForReserve(now: number): Queue | undefined {
    const { reserves, concurrency } = this.capacity;
    const cls = reserves.classes.find((one) => one.isReady && reserves.hasSlotOf(one));
    if (cls !== undefined) return this.tree.nextIn(cls);
    const inTurn = reserves.hasSpareSlot(concurrency, this.capacity.running) ? this.tree.next() : undefined;
    if (inTurn === undefined || reserves.isLight(inTurn.client, concurrency, now)) return inTurn;
    return this.light?.find(now);
  }

  /** A reserved slot is at no other class's expense, and a spare one that is taken out of turn is at nobody's. */
  private chargeReserved(ticket: Ticket): void {
    const { queue } = ticket;
    if (this.capacity.reserves.hasSlotOf(queue.cls)) this.tree.serveApart(queue.cls, queue, ticket);
    else if (queue === this.tree.next()) this.tree.serve(queue.cls, queue, ticket);
  }

  private start(ticket: Ticket, now: number): Ticket {
    const { capacity } = this;
    ticket.timed = capacity.timed;
    this.remove(ticket);
    capacity.spend(ticket.queue, ticket.cost, now);
    capacity.takeSlot(ticket, now);
    return ticket;
  }

  private estimate({ first, client }: Queue): number {
    const { capacity } = this;
    return chargeFor(capacity.timed ? (client.serviceMs ?? capacity.serviceMs ?? 1) : (first as Ticket).cost);
  }

  private remove(ticket: Ticket): void {
    const { queue } = ticket;
    queue.remove(ticket);
    queue.cls.arrivals.remove(ticket);
    this.tree.remove(queue);
    this.count(queue, -1);
    if (queue.waiting > 0) return;
    if (this.holds.size > 0) this.holds.delete(queue);
    this.light?.drop(queue);
  }

  private count(queue: Queue, by: 1 | -1): void {
    const { cls } = queue;
    if (queue.waiting === (by > 0 ? 1 : 0)) cls.waitingQueues += by;
    if (cls.backlog !== undefined) countInBacklog(queue, by);
    this.capacity.activity.change(queue.client, by, 0);
  }

  private holdIfCapped(ticket: Ticket, now: number): boolean {
    const { capacity } = this;
    const { queue, cost } = ticket;
    return (
      this.hold(queue, capacity.clientWait(ticket, now), now) ||
      this.hold(queue.cls, capacity.classWait(queue.cls, cost, now), now)
    );
  }

  private releaseDue(now: number): void {
    for (let node = this.holds.due(now); node; node = this.holds.due(now)) this.release(node);
  }

  private hold(node: Node, wait: number, now: number): boolean {
    if (wait === 0) return false;
    this.holds.add(node, now + wait);
    this.tree.suspend(node);
    return true;
  }

  private release(node: Node): void {
    if (node instanceof Queue) this.light?.offer(node);
    if (!this.holds.has(node)) return;
    this.holds.delete(node);
    this.tree.resume(node);
  }
}
