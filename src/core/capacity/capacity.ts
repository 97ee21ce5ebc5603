import { bucketFor, type TokenBucket } from '../../limits/token-bucket.js';
import type { Policy } from '../../policy/schema.js';
import { SECOND } from '../../policy/units.js';
import { Activity } from './activity.js';
import type { Load } from './auto/controller.js';
import type { Flight } from './flight.js';
import { Flights } from './flights.js';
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

/** What a gateway's servers can take just now. */
export interface ServerRoom {
  /** The sum of their own caps. */
  slots: number;
  /** The part of the policy's cap that falls to those which are up. */
  part: number;
  /** The requests that still run on the others, and so take none of that part. */
  stuck: number;
  /** How many are in full use. */
  count: number;
}

/**
 * The slots and buckets at all three levels: everyone, a class, a client. It says what a request would have to
 * wait for, and leaves the order to the dispatcher. Waits are in milliseconds, and Infinity is "until a slot frees".
 */
export class Capacity {
  readonly activity = new Activity();
  readonly reserves = new Reserves(this.activity);
  readonly flights = new Flights();
  /** How many may run just now: the least of the policy's cap, the lease, the servers' and the automatic cap. */
  concurrency = Infinity;
  running = 0;
  bucket: TokenBucket | undefined = undefined;
  timed = false;
  /** How long a request holds a slot, over all clients. NaN until one has. */
  private averageMs = Number.NaN;
  private fixed = Infinity;
  private leased = Infinity;
  private serverRoom: ServerRoom = { slots: Infinity, part: 1, stuck: 0, count: 1 };
  /** Whether anything learns from the requests in the backend. */
  private isFollowed = false;
  private changedAt = 0;

  configure({ capacity, fairness }: Policy, classes: readonly TrafficClass[], now: number): void {
    const { concurrency = Infinity } = capacity;
    this.fixed = typeof concurrency === 'number' ? concurrency : Infinity;
    this.flights.configure(fairness === 'time', typeof concurrency === 'number' ? undefined : concurrency);
    this.isFollowed = fairness === 'time' || typeof concurrency !== 'number';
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

  set servers(room: ServerRoom) {
    const { count } = this.serverRoom;
    if (room.count !== count) this.flights.room?.scale(room.count / count);
    this.serverRoom = room;
    this.applyCaps();
  }

  /** The least of the caps that are given, and not found. */
  private get given(): number {
    const { slots, part, stuck } = this.serverRoom;
    const total = Math.min(this.fixed, this.leased);
    return Math.min(total, slots, Math.ceil(total * part) + stuck);
  }

  /** The cap as it is reported. An automatic one lets fewer run for the moments in which it probes. */
  get cap(): number {
    return Math.min(this.given, this.flights.auto?.cap ?? Infinity);
  }

  get serviceMs(): number | undefined {
    return Number.isNaN(this.averageMs) ? undefined : this.averageMs;
  }

  /** Whether requests seem to be waiting inside the backend, as they do until an automatic cap has been found. */
  get isBackendQueuing(): boolean {
    const { auto, room } = this.flights;
    return auto !== undefined && (this.running > auto.cap || auto.suspectsQueue || room?.isClogged === true);
  }

  get hasSlot(): boolean {
    return this.running < this.concurrency;
  }

  /** Given that there is a slot, whether it is one that no reserve keeps. */
  get hasSharedSlot(): boolean {
    return this.reserves.total === 0 || this.reserves.hasSharedSlot(this.concurrency, this.running);
  }

  /** The slots that no class reserves. */
  get sharedSlots(): number {
    return this.concurrency - this.reserves.total + this.reserves.spare;
  }

  /** How long a request is expected to hold its slot. */
  expect({ queue, kind }: Ticket): number {
    return this.flights.timings.expect(queue.client, kind);
  }

  /** Whether a request is slow beside the quick ones that are about, if any are. */
  isSlow(ticket: Ticket): boolean {
    const slowMs = this.flights.room?.slowMs ?? Infinity;
    return slowMs < Infinity && this.expect(ticket) > slowMs;
  }

  /** Ends a tentative hold of the automatic cap when its time is up, or before it causes a refusal. */
  reviewHold(classes: readonly TrafficClass[], now: number): void {
    const { auto } = this.flights;
    if (auto?.isOverdue(now) || classes.some((cls) => cls.shortQueues > 0 || cls.isAboutToRefuse(now)))
      auto?.giveWay();
    this.applyCaps();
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
    return Math.max(paceWait(ticket, this.changedAt, now), this.untriedWait(ticket.queue, now));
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

  takeSlot(ticket: Ticket, waiting: number, now: number): void {
    const { reserves } = this;
    const { queue } = ticket;
    const { client } = queue;
    if (reserves.total > 0) {
      ticket.slot = reserves.kindFor(queue, this.concurrency, this.running);
      reserves.take(ticket, now);
    }
    ticket.startedAt = now;
    this.count(queue, 1);
    if (!this.isFollowed) return;
    ticket.flight = this.flights.start(client, ticket.kind, this.loadWith(waiting), now);
    this.applyCaps();
  }

  /** Returns the time to charge for: all for which it has held a slot, less what an automatic cap let it wait in the backend. */
  freeSlot(ticket: Ticket, outcome: Outcome, waiting: number, now: number): number {
    const { reserves } = this;
    const { client } = ticket.queue;
    const heldMs = now - ticket.startedAt;
    ticket.heldMs += heldMs;
    this.averageMs = Number.isNaN(this.averageMs) ? heldMs : smooth(this.averageMs, heldMs);
    if (reserves.total > 0 || ticket.slot !== 'shared') reserves.free(ticket, heldMs);
    this.count(ticket.queue, -1);
    const waitedMs =
      ticket.flight === undefined ? 0 : this.land(ticket, ticket.flight, outcome, waiting, now);
    if (this.timed || reserves.spare > 0) client.serviceMs = smooth(client.serviceMs, heldMs - waitedMs);
    if (this.timed) this.activity.see(client, now);
    // A wait gives no refund. Refunds for all of a deep backlog would be a credit that shuts everyone else out.
    return Math.max(ticket.heldMs - waitedMs, Math.min(ticket.heldMs, ticket.charge));
  }

  private land(ticket: Ticket, flight: Flight, outcome: Outcome, waiting: number, now: number): number {
    const waitedMs = this.flights.end(flight, outcome, this.loadWith(waiting), now);
    ticket.flight = undefined;
    this.applyCaps();
    return waitedMs;
  }

  /** The automatic cap counts a slot that is kept free as taken, or it would never find itself reached. */
  private loadWith(waiting: number): Load {
    const { running, reserves, flights } = this;
    const room = waiting > 0 ? (flights.room?.idle(running) ?? 0) : 0;
    return {
      running,
      kept: reserves.idle(this.concurrency) + room,
      waiting,
      hasSlow: flights.room?.hasSlow ?? false,
    };
  }

  private applyCaps(): void {
    this.concurrency = Math.min(this.given, this.flights.auto?.allowed ?? Infinity);
  }

  private count(queue: Queue, slots: number): void {
    this.running += slots;
    queue.cls.running += slots;
    queue.running += slots;
    this.activity.change(queue.client, 0, slots);
  }

  /**
   * Until one of its requests has ended, nothing says whether a client's are slow. So it leaves half of the slots to
   * others, if any were here in the last second.
   */
  private untriedWait({ client }: Queue, now: number): number {
    if (!this.timed || client.serviceMs !== undefined) return 0;
    if (client.running === 0 || client.running + 1 <= this.concurrency / 2) return 0;
    return Math.max(0, Math.ceil(this.activity.othersSeenAt(client, now) + SECOND - now));
  }
}
