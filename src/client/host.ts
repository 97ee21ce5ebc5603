import PQueue from 'p-queue';
import { DAY, MINUTE } from '../policy/units.js';
import { watchAbort } from '../util/abort-watch.js';
import { Alarm } from '../util/alarm.js';
import { systemClock as clock } from '../util/clock.js';
import { Advice } from './advice.js';
import { Gap } from './gap.js';

/** An idle host is kept this much longer than its waits, so that its backoff grows from call to call. */
const LINGER_MS = MINUTE;

export interface Turn {
  signal: AbortSignal | undefined;
  /** Whether it continues a call, and so goes before those that have not begun. */
  ahead: boolean;
  /** The turn is given up as soon as it is known that it cannot start by then. */
  deadline: number;
}

/** One host's queue. The p-queue keeps order and concurrency, and is paused whenever nothing may start. */
export class Host {
  private readonly queue: PQueue;
  private readonly gap: Gap;
  private readonly advice = new Advice();
  private readonly alarm = new Alarm(clock, () => this.review());
  /** The waiting turns that have a deadline. */
  private readonly deadlines = new Map<AbortController, number>();
  private inFlight = 0;
  private idleTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    gapMs: number,
    concurrency: number,
    private readonly forget: () => void,
  ) {
    this.gap = new Gap(gapMs);
    this.queue = new PQueue({ concurrency }).on('idle', () => this.forgetLater());
  }

  /** Calls `send` in its turn. Resolves to nothing, with `send` never called, if the deadline is missed. */
  async run(send: () => Promise<Response>, { signal, ahead, deadline }: Turn): Promise<Response | undefined> {
    clearTimeout(this.idleTimer);
    const waiting = new AbortController();
    const leave = (): void => {
      waiting.abort();
      this.setAlarm();
    };
    const unwatch = signal && watchAbort(signal, leave);
    const stopWaiting = (): void => {
      unwatch?.();
      this.deadlines.delete(waiting);
    };
    const start = (): Promise<Response> => {
      stopWaiting();
      return this.fly(send);
    };
    if (deadline < Infinity) this.deadlines.set(waiting, deadline);
    const result = this.queue.add(start, { priority: ahead ? 1 : 0, signal: waiting.signal });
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

  private get opensAt(): number {
    return Math.max(this.gap.endsAt, this.advice.opensAt);
  }

  private get isOpen(): boolean {
    return clock.now() >= this.opensAt && this.inFlight < this.advice.mostInFlight;
  }

  /** Everything before the `await` happens before the p-queue looks at its next task. */
  private async fly(send: () => Promise<Response>): Promise<Response> {
    const serial = this.advice.nextSerial();
    this.inFlight++;
    try {
      const answer = send();
      this.gap.start(serial, clock.now());
      if (!this.isOpen) this.queue.pause();
      this.setAlarm();
      const response = await answer;
      if (!response.redirected) this.advice.learn(response, serial, clock.now());
      return response;
    } finally {
      this.inFlight--;
      this.gap.answered(serial, clock.now());
      this.review();
    }
  }

  private review(): void {
    const now = clock.now();
    this.gap.look(now);
    if (this.isOpen) this.queue.start();
    else this.queue.pause();
    // After the starts, so that a wait of exactly the time allowed is not lost to a late timer.
    for (const [waiting, deadline] of this.deadlines) {
      if (now < deadline && this.opensAt <= deadline) continue;
      this.deadlines.delete(waiting);
      waiting.abort();
    }
    this.setAlarm();
  }

  /** The alarm keeps the process alive, so it is set only while a call is under way. */
  private setAlarm(): void {
    let at = this.gap.looksAt;
    if (this.queue.size > 0) {
      if (this.queue.isPaused && this.inFlight < this.advice.mostInFlight) at = Math.min(at, this.opensAt);
      for (const deadline of this.deadlines.values()) at = Math.min(at, deadline);
    }
    if (at === Infinity) this.alarm.clear();
    else this.alarm.ringBy(at, clock.now());
  }

  private forgetLater(): void {
    clearTimeout(this.idleTimer);
    const due = Math.max(clock.now(), this.gap.endsAt, this.advice.expiresAt) + LINGER_MS;
    const wake = (): void => {
      const left = due - clock.now();
      if (left <= 0) this.forget();
      else this.idleTimer = setTimeout(wake, Math.min(Math.ceil(left), DAY)).unref();
    };
    wake();
  }
}
