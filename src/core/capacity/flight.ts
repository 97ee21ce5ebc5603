import type { Timing } from './slow/timings.js';

/** A client's own average says what is usual for it once it has this many samples. */
const KNOWN_AFTER = 8;

/** A request in the backend, as the automatic cap and the room for quick requests know it. */
export class Flight {
  /** How long the backend took. Infinity while it runs. */
  ms = Infinity;
  /** Whether it ended in an overload error, or in some way that says nothing of the backend. */
  hasFailed = false;
  isIgnored = false;
  /** The backend never accepted its connection. */
  wasUnaccepted = false;
  /** It timed out while later ones were served, so it was not stuck in a queue. */
  private wasTooLong = false;
  /** The cohort of the automatic cap that it is in. */
  cohort: object | undefined = undefined;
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
  private readonly endedBefore: number;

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
    this.endedBefore = own.ended;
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

  /** Whether it may show that its client's requests have become longer. If others of them are ending meanwhile, it is only an exception. */
  get mayBeTypical(): boolean {
    return this.own.ended - this.endedBefore < 2;
  }

  fail(wasOvertaken: boolean): void {
    this.wasTooLong = wasOvertaken && this.ms > 2 * this.kindMs;
    this.hasFailed = true;
    this.own.failed++;
  }

  /** Quick errors to a client that gets nothing else are the backend's limit on that client, and no sign of its load. */
  get showsOverload(): boolean {
    const { own, kindMs } = this;
    return (
      this.hasFailed && !this.wasTooLong && !(own.ended === 0 && own.failed > KNOWN_AFTER && this.ms < kindMs)
    );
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
