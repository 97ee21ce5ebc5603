import PQueue from 'p-queue';
import { DAY, MINUTE } from '../policy/units.js';
import { watchAbort } from '../util/abort-watch.js';
import { Alarm } from '../util/alarm.js';
import { systemClock as clock } from '../util/clock.js';
import { Advice } from './advice.js';

const TICK_MS = 10;

/**
 * The time between two starts. It runs from when a request really started, so a late timer earns no burst.
 *
 * `fetch` needs the event loop to get a request out, so a stall just after one start would put two on the wire
 * together. Until the latest request is answered the loop is therefore watched, and a stall does not count.
 */
export class Gap {
  endsAt = -Infinity;
  private unanswered: object | undefined = undefined;
  private seenAt = 0;

  constructor(private readonly ms: number) {}

  /** When `look` must next be called. */
  get looksAt(): number {
    return this.unanswered === undefined ? Infinity : this.seenAt + TICK_MS;
  }

  start(request: object, now: number): void {
    if (this.ms === 0) return;
    this.endsAt = now + this.ms;
    this.unanswered = request;
    this.seenAt = now;
  }

  look(now: number): void {
    if (this.unanswered === undefined) return;
    if (now - this.seenAt > 2 * TICK_MS) this.endsAt += now - this.seenAt;
    this.seenAt = now;
    if (now >= this.endsAt) this.unanswered = undefined;
  }

  answered(request: object, now: number): void {
    this.look(now);
    if (request === this.unanswered) this.unanswered = undefined;
  }
}

/** An idle lane is kept this much longer than its waits, so that its backoff grows from call to call. */
const LINGER_MS = MINUTE;

export interface Turn {
  credential: string;
  signal: AbortSignal | undefined;
  /** Whether it continues a call, and so goes before those that have not begun. */
  ahead: boolean;
  /** The turn is given up as soon as it is known that it cannot start by then. */
  deadline: number;
}

/** The calls to a host with one credential. Its p-queue keeps their order, and is paused except to start one. */
class Lane {
  readonly queue = new PQueue({ autoStart: false });
  readonly advice = new Advice();
  /** The waiting turns that have a deadline. */
  readonly deadlines = new Map<AbortController, number>();
  inFlight = 0;
  idleTimer: NodeJS.Timeout | undefined = undefined;
}

/** One host's calls. They share its gap and its concurrency, and each credential has its own pause and quota. */
export class Host {
  private readonly lanes = new Map<string, Lane>();
  /** The lanes in which calls wait, in the order of their next turns. */
  private readonly waiting = new Set<Lane>();
  private readonly gap: Gap;
  private readonly alarm = new Alarm(clock, () => this.review());
  private inFlight = 0;
  /** A 503 is about the server, so its pause holds for every credential. */
  private unavailableUntil = -Infinity;

  constructor(
    gapMs: number,
    private readonly concurrency: number,
    private readonly forget: () => void,
  ) {
    this.gap = new Gap(gapMs);
  }

  /** Calls `send` in its turn. Resolves to nothing, with `send` never called, if the deadline is missed. */
  async run(send: () => Promise<Response>, turn: Turn): Promise<Response | undefined> {
    const { credential, signal, ahead, deadline } = turn;
    const lane = this.laneOf(credential);
    clearTimeout(lane.idleTimer);
    const waiting = new AbortController();
    const leave = (): void => {
      waiting.abort();
      this.setAlarm();
    };
    const unwatch = signal && watchAbort(signal, leave);
    const stopWaiting = (): void => {
      unwatch?.();
      lane.deadlines.delete(waiting);
    };
    const start = (): Promise<Response> => {
      lane.queue.pause();
      stopWaiting();
      return this.fly(send, lane);
    };
    if (deadline < Infinity) lane.deadlines.set(waiting, deadline);
    const result = lane.queue.add(start, { priority: ahead ? 1 : 0, signal: waiting.signal });
    this.waiting.add(lane);
    this.review();
    try {
      return await result;
    } catch (error) {
      if (!waiting.signal.aborted) throw error;
      signal?.throwIfAborted();
      return undefined;
    } finally {
      stopWaiting();
    }
  }

  private laneOf(credential: string): Lane {
    const known = this.lanes.get(credential);
    if (known !== undefined) return known;
    const lane = new Lane();
    lane.queue.on('idle', () => this.forgetLater(credential, lane));
    this.lanes.set(credential, lane);
    return lane;
  }

  private opensAt({ advice }: Lane): number {
    return Math.max(this.gap.endsAt, this.unavailableUntil, advice.opensAt);
  }

  private hasRoom({ inFlight, advice }: Lane): boolean {
    return this.inFlight < this.concurrency && inFlight < advice.mostInFlight;
  }

  /** Everything before the `await` happens before the next start is considered. */
  private async fly(send: () => Promise<Response>, lane: Lane): Promise<Response> {
    const { advice } = lane;
    const serial = advice.nextSerial();
    this.inFlight++;
    lane.inFlight++;
    try {
      const answer = send();
      this.gap.start(send, clock.now());
      const response = await answer;
      if (response.redirected) return response;
      advice.learn(response, serial, clock.now());
      if (response.status === 503)
        this.unavailableUntil = Math.max(this.unavailableUntil, advice.pausedUntil);
      return response;
    } finally {
      this.inFlight--;
      lane.inFlight--;
      this.gap.answered(send, clock.now());
      this.review();
    }
  }

  private review(): void {
    const now = clock.now();
    this.gap.look(now);
    // A lane that starts a call goes to the back, where this loop comes to it again.
    for (const lane of this.waiting) {
      if (lane.queue.size === 0 || now < this.opensAt(lane) || !this.hasRoom(lane)) continue;
      this.waiting.delete(lane);
      lane.queue.start();
      this.waiting.add(lane);
    }
    // After the starts, so that a wait of exactly the time allowed is not lost to a late timer.
    for (const lane of this.waiting) {
      for (const [waiting, deadline] of lane.deadlines) {
        if (now < deadline && this.opensAt(lane) <= deadline) continue;
        lane.deadlines.delete(waiting);
        waiting.abort();
      }
    }
    this.setAlarm();
  }

  /** The alarm keeps the process alive, so it is set only while a call is under way. */
  private setAlarm(): void {
    let at = this.gap.looksAt;
    for (const lane of this.waiting) {
      if (lane.queue.size === 0) this.waiting.delete(lane);
      else {
        if (this.hasRoom(lane)) at = Math.min(at, this.opensAt(lane));
        for (const deadline of lane.deadlines.values()) at = Math.min(at, deadline);
      }
    }
    if (at === Infinity) this.alarm.clear();
    else this.alarm.ringBy(at, clock.now());
  }

  private forgetLater(credential: string, lane: Lane): void {
    clearTimeout(lane.idleTimer);
    const due = Math.max(clock.now(), this.gap.endsAt, lane.advice.expiresAt) + LINGER_MS;
    const wake = (): void => {
      const left = due - clock.now();
      if (left > 0) lane.idleTimer = setTimeout(wake, Math.min(Math.ceil(left), DAY)).unref();
      else if (this.lanes.delete(credential) && this.lanes.size === 0) this.forget();
    };
    wake();
  }
}
