import { Chain } from '../../util/list.js';
import type { Cohort } from './auto/cohort.js';
import { Controller } from './auto/controller.js';
import type { Outcome } from './settlement.js';
import { Room } from './slow/room.js';
import { type Timed, type Timing, Timings } from './slow/timings.js';

/** A client's own average says what is usual for it once it has this many samples. */
const KNOWN_AFTER = 8;

/** A request in the backend, as the automatic cap and the room for quick requests know it. */
export class Flight {
  /** How long the backend took. Infinity while it runs. */
  ms = Infinity;
  /** Whether it ended in an overload error, or in some way that says nothing of the backend. */
  hasFailed = false;
  isIgnored = false;
  cohort: Cohort | undefined = undefined;
  /** From when it is known to be worked on. Until then, under an automatic cap, it may only be waiting in the backend. */
  workedSince = Infinity;
  isSlow = false;
  /** How many slow ones were running when it started. */
  slowBeside = 0;
  previous: Flight | undefined = undefined;
  next: Flight | undefined = undefined;
  /** Whether its client had sent none of this kind before. */
  readonly isFirst: boolean;
  /** The time with which it stands in the averages so far. */
  private sampleMs = 0;

  constructor(
    readonly kind: string,
    /** The averages of its client's requests of this kind, and of all clients' first ones. */
    private readonly own: Timing,
    private readonly shared: Timing,
    readonly expectedMs: number,
    /** How many were running once it had started. */
    readonly level: number,
    /** Its place among all starts. */
    readonly order: number,
    readonly startedAt: number,
  ) {
    this.isFirst = own.samples === 0;
  }

  /** How long such requests usually take, from this client and from any. 0 if that is not known. */
  get clientMs(): number {
    return this.own.ended < KNOWN_AFTER ? 0 : this.own.typicalMs;
  }

  get kindMs(): number {
    return this.shared.typicalMs;
  }

  /** How long it now seems to be: as long as such requests are, or longer if its client has lately had none nearly so long. */
  lengthAt(now: number): number {
    const { own, shared } = this;
    const expectedMs = own.samples > 0 ? own.ms : shared.ms || this.expectedMs;
    return Math.max(expectedMs, this.isUnusual(now) ? this.workedMs(now) : 0);
  }

  workedMs(now: number): number {
    return Math.max(0, now - this.workedSince);
  }

  isUnusual(now: number): boolean {
    return this.workedMs(now) > 2 * this.own.longestMs;
  }

  fail(): void {
    this.hasFailed = true;
    this.own.failed++;
  }

  /** Quick errors to a client that gets nothing else are the backend's limit on that client, and no sign of its load. */
  get showsOverload(): boolean {
    const { own, kindMs } = this;
    return this.hasFailed && !(own.ended === 0 && own.failed > KNOWN_AFTER && this.ms < kindMs);
  }

  /** Puts its time in the averages. It can be given while the request still runs, and raised later. */
  sample(ms: number, isFinal: boolean): void {
    this.own.add(ms, this.sampleMs);
    if (this.isFirst) this.shared.add(ms, this.sampleMs);
    if (isFinal) {
      this.own.longestMs = Math.max(this.own.longestMs, ms);
      this.own.noteEnd(this.ms);
      this.shared.noteEnd(this.ms);
    }
    this.sampleMs = Math.max(this.sampleMs, ms);
  }
}

/** How many slots the slow requests and their room are to fit in, under an automatic cap. */
export function slotsBeside(room: Room, { state, slots, cap, opened }: Controller): number {
  // Where only slow ones were inside, the one that is let in to see may be slow too.
  if (opened > 0 && room.slowRunning >= opened - 1) return opened + room.size;
  // An open cap says nothing of the backend, so only enough of it is kept to see how quick requests fare.
  if (state === 'open') return cap + Math.max(0, room.size - Math.ceil(cap / 8));
  // The cap's headroom is a queue in the backend, in which a slow request would hold up the quick ones behind it.
  return Math.min(cap, Math.round(slots));
}

/** Follows the requests in the backend for those who learn from them: the timings, the room for quick ones, and the automatic cap. */
export class Flights {
  readonly timings = new Timings();
  /** Only under `fairness: time`. */
  room: Room | undefined = undefined;
  auto: Controller | undefined = undefined;
  /** Hears when the automatic cap may have moved. It may not call back in. */
  onVerdict: (() => void) | undefined = undefined;
  /** Oldest first. */
  private readonly running = new Chain<Flight>();
  private starts = 0;

  /** `bounds` are those of an automatic cap, if there is one. What was learnt is kept. */
  configure(timed: boolean, bounds: { min: number; max: number } | undefined): void {
    this.room = timed ? (this.room ?? new Room(this.running)) : undefined;
    this.auto = bounds && (this.auto ?? new Controller(() => this.onVerdict?.()));
    if (bounds !== undefined) this.auto?.bound(bounds.min, bounds.max);
  }

  start(client: Timed, kind: string, now: number): Flight {
    const { timings, running, room, auto } = this;
    const expectedMs = timings.expect(client, kind);
    const [own, shared] = [timings.ownOf(client, kind), timings.sharedOf(kind)];
    const flight = new Flight(kind, own, shared, expectedMs, running.size + 1, this.starts++, now);
    if (auto === undefined || running.size === 0) flight.workedSince = now;
    running.push(flight);
    room?.start(flight, now);
    flight.slowBeside = room?.slowRunning ?? 0;
    auto?.start(flight, now);
    return flight;
  }

  /** `isHeld` says whether the cap keeps requests waiting. */
  end(flight: Flight, outcome: Outcome, isHeld: boolean, now: number): void {
    const { running, room, auto } = this;
    const stalledBehind = auto && outcome === 'ok' ? room?.slotsShownBy(flight, now) : undefined;
    const hasOvertaken = flight.previous !== undefined;
    running.remove(flight);
    flight.ms = now - flight.startedAt;
    flight.isIgnored = outcome === 'ignore';
    if (outcome === 'overload') flight.fail();
    if (outcome === 'ok') this.learnFrom(flight, hasOvertaken, now);
    room?.end(flight, now);
    if (stalledBehind !== undefined) auto?.noteStall(stalledBehind, (room as Room).longestMs, now);
    auto?.end(flight, isHeld, running.size, now);
  }

  /** A wait in the backend must not make a client a slow one, so time that may have been a wait counts only in part. */
  private learnFrom(flight: Flight, hasOvertaken: boolean, now: number): void {
    const { ms, expectedMs } = flight;
    const slowMs = this.room?.slowMs ?? Infinity;
    // Had it been slow itself, quick ones would have passed it. So it has stalled behind those that it then passed.
    const mostMs = ms > slowMs && hasOvertaken ? Math.min(expectedMs, slowMs / 4) : 2 * expectedMs || ms;
    flight.sample(Math.min(ms, Math.max(mostMs, flight.workedMs(now))), true);
    if (flight.isFirst) this.timings.anyKind.add(ms);
  }
}
