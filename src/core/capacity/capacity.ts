import { bucketFor, type TokenBucket } from '../../limits/token-bucket.js';
import type { Policy } from '../../policy/schema.js';
import { SECOND } from '../../policy/units.js';
import { Activity } from './activity.js';
import { Controller } from './auto/controller.js';
import type { Queue } from './queue.js';
import { refillOf } from './settings.js';
import type { Outcome, Ticket } from './ticket.js';
import type { TrafficClass } from './traffic-class.js';

/** How much of an average service time the newest request makes up. */
const SMOOTHING = 1 / 4;

function smooth(average: number | undefined, sample: number): number {
  return average === undefined ? sample : average + (sample - average) * SMOOTHING;
}

/**
 * The slots and buckets at all three levels: everyone, a class, a client. It says what a request would have to
 * wait for, and leaves the order to the dispatcher. Waits are in milliseconds, and Infinity is "until a slot frees".
 */
export class Capacity {
  readonly activity = new Activity();
  /** How many may run just now. */
  concurrency = Infinity;
  running = 0;
  bucket: TokenBucket | undefined = undefined;
  timed = false;
  /** How long a request holds a slot, over all clients. */
  serviceMs: number | undefined = undefined;
  private auto: Controller | undefined = undefined;
  private reserve = 0;
  private changedAt = 0;

  configure({ capacity, fairness }: Policy, now: number): void {
    const { concurrency = Infinity } = capacity;
    if (typeof concurrency === 'number') {
      this.auto = undefined;
      this.concurrency = concurrency;
    } else {
      this.auto ??= new Controller();
      this.auto.bound(concurrency.min, concurrency.max);
      this.concurrency = this.auto.allowed;
    }
    this.bucket = bucketFor(refillOf(capacity), this.bucket, now);
    this.reserve = capacity.reserve;
    this.timed = fairness === 'time';
    this.changedAt = now;
  }

  /** The cap as it is reported. An automatic one lets fewer run for the moments in which it probes. */
  get cap(): number {
    return this.auto?.cap ?? this.concurrency;
  }

  get hasSlot(): boolean {
    return this.running < this.concurrency;
  }

  /** How long a request's own client holds it back. */
  clientWait(ticket: Ticket, now: number): number {
    const { pace, clientConcurrency } = ticket.queue.cls.settings;
    if (pace === undefined && clientConcurrency === Infinity && !this.timed) return 0;
    if (!this.clientHasSlot(ticket.queue)) return Infinity;
    return Math.max(this.paceWait(ticket, now), this.longWait(ticket.queue, now));
  }

  classWait(cls: TrafficClass, cost: number, now: number): number {
    return cls.running < cls.settings.concurrency ? (cls.bucket?.wait(cost, now) ?? 0) : Infinity;
  }

  /** How long until every bucket has a request's cost. */
  tokenWait(ticket: Ticket, now: number): number {
    const { cost, queue } = ticket;
    const shared = Math.max(this.bucket?.wait(cost, now) ?? 0, queue.cls.bucket?.wait(cost, now) ?? 0);
    return Math.max(shared, this.paceWait(ticket, now));
  }

  clientHasSlot(queue: Queue): boolean {
    const { clientConcurrency, inheritsConcurrency } = queue.cls.settings;
    if (queue.client.running < clientConcurrency) return true;
    if (!inheritsConcurrency) return queue.running < clientConcurrency;
    let running = 0;
    for (let other = queue.client.queues; other !== undefined; other = other.sibling) {
      if (other.cls.settings.inheritsConcurrency) running += other.running;
    }
    return running < clientConcurrency;
  }

  /**
   * Whether the free slots are all in the reserve, and this client holds too many to have one. An even share
   * counts one more client than are here, since the reserve is for the one that is yet to come.
   */
  isReservedAgainst({ client }: Queue): boolean {
    if (client.running === 0 || this.concurrency - this.running > this.reserve) return false;
    const clients = this.activity.countWith(client);
    return clients === 1 || client.running >= this.concurrency / (clients + 1);
  }

  /** Takes `cost` from every bucket of a queue. A negative cost gives back. */
  spend(queue: Queue, cost: number, now: number): void {
    this.bucket?.spend(cost, now);
    queue.cls.bucket?.spend(cost, now);
    this.paceOf(queue)?.spend(cost, now);
  }

  takeSlot(ticket: Ticket, now: number): void {
    const { client } = ticket.queue;
    if (this.timed && client.running === 0) client.progressAt = now;
    ticket.startedAt = now;
    this.count(ticket.queue, 1);
    ticket.flight = this.auto?.start(client.key, this.running, now);
  }

  freeSlot(ticket: Ticket, outcome: Outcome, waiting: number, now: number): void {
    const { client } = ticket.queue;
    const heldMs = now - ticket.startedAt;
    ticket.heldMs += heldMs;
    this.serviceMs = smooth(this.serviceMs, heldMs);
    if (this.timed) {
      client.serviceMs = smooth(client.serviceMs, heldMs);
      client.progressAt = now;
    }
    this.count(ticket.queue, -1);
    this.activity.see(client, now);
    if (this.auto === undefined || ticket.flight === undefined) return;
    this.auto.end(ticket.flight, outcome, { running: this.running, waiting }, now);
    this.concurrency = this.auto.allowed;
  }

  private count(queue: Queue, slots: number): void {
    this.running += slots;
    queue.cls.running += slots;
    queue.running += slots;
    this.activity.change(queue.client, 0, slots);
  }

  /** The bucket of the `perClient.rate` that applies to a queue. */
  paceOf(queue: Queue): TokenBucket | undefined {
    const { pace, inheritsPace } = queue.cls.settings;
    if (pace === undefined) return undefined;
    const owner = inheritsPace ? queue.client : queue;
    owner.pace = bucketFor(pace, owner.pace, this.changedAt);
    return owner.pace;
  }

  /** Where a client's queues share a bucket, a cheap request leaves the tokens that an older one is saving. */
  private paceWait({ queue, cost, arrivedAt }: Ticket, now: number): number {
    const pace = this.paceOf(queue);
    if (pace === undefined) return 0;
    let needed = cost;
    for (let other = queue.client.queues; other !== undefined; other = other.sibling) {
      const rival = other.cls.settings.pace === pace.terms ? other.first : undefined;
      if (rival !== undefined && rival.arrivedAt <= arrivedAt) needed = Math.max(needed, rival.cost);
    }
    return pace.wait(needed, now);
  }

  /**
   * A slot cannot be taken back, so a client with long requests leaves half of them to the others. Others count
   * as active for as long as one such request would last, and at least a second: a light client is often between
   * two requests.
   */
  private longWait({ client, cls }: Queue, now: number): number {
    if (!this.timed || client.running === 0 || client.running + 1 <= this.concurrency / 2) return 0;
    const lasts = Math.max(client.serviceMs ?? 0, now - (client.progressAt ?? now));
    if (client.serviceMs !== undefined && lasts <= cls.settings.maxWait / 4) return 0;
    const memory = Math.max(SECOND, client.serviceMs ?? 0);
    return Math.max(0, Math.ceil(this.activity.othersSeenAt(client, now) + memory - now));
  }
}
