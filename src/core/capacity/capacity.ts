import { bucketFor, type TokenBucket } from '../../limits/token-bucket.js';
import type { Policy } from '../../policy/schema.js';
import { SECOND } from '../../policy/units.js';
import { Activity } from './activity.js';
import { Controller } from './auto/controller.js';
import { clientHasSlot, paceOf, paceWait } from './per-client.js';
import { Reserves } from './reserves.js';
import { refillOf } from './settings.js';
import type { Outcome } from './settlement.js';
import type { Queue, Ticket, TrafficClass } from './state.js';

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
  readonly reserves = new Reserves(this.activity);
  /** How many may run just now: the least of the policy's cap, the lease and the automatic cap. */
  concurrency = Infinity;
  running = 0;
  bucket: TokenBucket | undefined = undefined;
  timed = false;
  /** How long a request holds a slot, over all clients. NaN until one has. */
  private averageMs = Number.NaN;
  private fixed = Infinity;
  private leased = Infinity;
  private auto: Controller | undefined = undefined;
  private changedAt = 0;

  configure({ capacity, fairness }: Policy, classes: readonly TrafficClass[], now: number): void {
    const { concurrency = Infinity } = capacity;
    this.fixed = typeof concurrency === 'number' ? concurrency : Infinity;
    if (typeof concurrency === 'number') this.auto = undefined;
    else {
      this.auto ??= new Controller();
      this.auto.bound(concurrency.min, concurrency.max);
    }
    this.applyCaps();
    this.bucket = bucketFor(refillOf(capacity), this.bucket, now);
    this.reserves.configure(capacity.reserve, classes);
    this.timed = fairness === 'time';
    this.changedAt = now;
  }

  /** With a store, the slots that this gateway has leased. */
  set lease(slots: number) {
    this.leased = slots;
    this.applyCaps();
  }

  /** The cap as it is reported. An automatic one lets fewer run for the moments in which it probes. */
  get cap(): number {
    return Math.min(this.fixed, this.leased, this.auto?.cap ?? Infinity);
  }

  get serviceMs(): number | undefined {
    return Number.isNaN(this.averageMs) ? undefined : this.averageMs;
  }

  /** Whether requests seem to be waiting inside the backend, as they do until an automatic cap has been found. */
  get isBackendQueuing(): boolean {
    return false;
  }

  get hasSlot(): boolean {
    return this.running < this.concurrency;
  }

  /** Given that there is a slot, whether it is one that no reserve keeps. */
  get hasSharedSlot(): boolean {
    return this.reserves.total === 0 || this.reserves.hasSharedSlot(this.concurrency, this.running);
  }

  /** Whether a slot is free, and not reserved for others than this queue. */
  hasSlotFor({ cls, client }: Queue, now: number): boolean {
    const { reserves, concurrency } = this;
    if (!this.hasSlot) return false;
    if (this.hasSharedSlot || reserves.hasSlotOf(cls)) return true;
    return reserves.hasSpareSlot(concurrency, this.running) && reserves.isLight(client, concurrency, now);
  }

  /** Whether a request that gave its slot back may have one again. It has had its turn, so it may have a spare one too. */
  mayRetake(queue: Queue): boolean {
    const { cls } = queue;
    if (!this.hasSlot || cls.running >= cls.concurrency || !clientHasSlot(queue)) return false;
    return (
      this.hasSharedSlot ||
      this.reserves.hasSlotOf(cls) ||
      this.reserves.hasSpareSlot(this.concurrency, this.running)
    );
  }

  /** How long a request's own client holds it back. */
  clientWait(ticket: Ticket, now: number): number {
    if (!clientHasSlot(ticket.queue)) return Infinity;
    return Math.max(paceWait(ticket, this.changedAt, now), this.longWait(ticket.queue, now));
  }

  classWait(cls: TrafficClass, cost: number, now: number): number {
    return cls.running < cls.concurrency ? (cls.bucket?.wait(cost, now) ?? 0) : Infinity;
  }

  /** How long until every bucket has a request's cost. */
  tokenWait(ticket: Ticket, now: number): number {
    const { cost, queue } = ticket;
    const shared = Math.max(this.bucket?.wait(cost, now) ?? 0, queue.cls.bucket?.wait(cost, now) ?? 0);
    return Math.max(shared, paceWait(ticket, this.changedAt, now));
  }

  /** The bucket of the `perClient.rate` that applies to a queue. */
  paceOf(queue: Queue): TokenBucket | undefined {
    return paceOf(queue, this.changedAt);
  }

  /** Takes `cost` from every bucket of a queue. A negative cost gives back. */
  spend(queue: Queue, cost: number, now: number): void {
    this.bucket?.spend(cost, now);
    queue.cls.bucket?.spend(cost, now);
    if (queue.cls.settings.pace !== undefined) this.paceOf(queue)?.spend(cost, now);
  }

  takeSlot(ticket: Ticket, now: number): void {
    const { reserves } = this;
    const { queue } = ticket;
    const { client } = queue;
    if (reserves.total > 0) {
      ticket.slot = reserves.kindFor(queue, this.concurrency, this.running);
      reserves.take(ticket, now);
    }
    if (this.timed && client.running === 0) client.progressAt = now;
    ticket.startedAt = now;
    this.count(queue, 1);
    ticket.flight = this.auto?.start(client.key, this.occupied, now);
  }

  freeSlot(ticket: Ticket, outcome: Outcome, waiting: number, now: number): void {
    const { reserves, auto } = this;
    const { client } = ticket.queue;
    const heldMs = now - ticket.startedAt;
    ticket.heldMs += heldMs;
    this.averageMs = Number.isNaN(this.averageMs) ? heldMs : smooth(this.averageMs, heldMs);
    if (this.timed || reserves.spare > 0) {
      client.serviceMs = smooth(client.serviceMs, heldMs);
      client.progressAt = now;
    }
    if (reserves.total > 0 || ticket.slot !== 'shared') reserves.free(ticket, heldMs);
    this.count(ticket.queue, -1);
    if (this.timed) this.activity.see(client, now);
    if (auto === undefined || ticket.flight === undefined) return;
    auto.end(ticket.flight, outcome, { running: this.occupied, waiting }, now);
    this.applyCaps();
  }

  /** The automatic cap counts an idle reserved slot as taken, or it would never find itself reached. */
  private get occupied(): number {
    return this.running + this.reserves.idle(this.concurrency);
  }

  private applyCaps(): void {
    this.concurrency = Math.min(this.fixed, this.leased, this.auto?.allowed ?? Infinity);
  }

  private count(queue: Queue, slots: number): void {
    this.running += slots;
    queue.cls.running += slots;
    queue.running += slots;
    this.activity.change(queue.client, 0, slots);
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
