/** How many kinds are remembered for each client, and in all (up to twice that). */
const KINDS_PER_CLIENT = 4;
const KINDS = 1000;
/** Over about how many requests an average is taken. A kind's is of strangers, who may change at any moment. */
const OWN_SAMPLES = 32;
const KIND_SAMPLES = 8;

/** The average time that some requests hold a slot. */
export class Timing {
  ms = 0;
  samples = 0;
  /** The longest of late. */
  longestMs = 0;
  /** The geometric mean of those that have ended, waits in the backend included. */
  typicalMs = 0;
  ended = 0;
  /** How many have ended in an overload error, which `ended` leaves out. */
  failed = 0;
  /** The same client's timing for another kind. */
  next: Timing | undefined = undefined;

  constructor(
    readonly kind: string,
    /** Over about how many samples it is taken. */
    public memory = KIND_SAMPLES,
  ) {}

  noteEnd(ms: number): void {
    const weight = 1 / Math.min(++this.ended, 4 * OWN_SAMPLES);
    this.typicalMs = this.ended === 1 ? ms + 1e-3 : this.typicalMs * ((ms + 1e-3) / this.typicalMs) ** weight;
  }

  /** Adds a sample, or raises one that was given as `earlierMs`. */
  add(ms: number, earlierMs = 0): void {
    if (earlierMs === 0) this.samples++;
    const change = earlierMs === 0 ? ms - this.ms : Math.max(0, ms - earlierMs);
    this.ms += change / Math.min(this.samples, this.memory);
    this.longestMs *= 1 - 1 / (8 * this.memory);
  }
}

export interface Timed {
  readonly running: number;
  timings: Timing | undefined;
  readonly serviceMs: number | undefined;
}

/** Learns how long requests take, in bounded memory. */
export class Timings {
  /** These are of requests whose client had sent none of that kind before. When `kinds` is full it becomes `older`. */
  readonly anyKind = new Timing('');
  private kinds = new Map<string, Timing>();
  private older = new Map<string, Timing>();

  /** Goes by the client's own requests of this kind, or else by others', or by the client's of any kind, or by anyone's. */
  expect(client: Timed, kind: string): number {
    let own = client.timings;
    while (own !== undefined && own.kind !== kind) own = own.next;
    if (own?.samples) return own.ms;
    return this.ofKind(kind) ?? client.serviceMs ?? this.anyKind.ms;
  }

  /** What clients' first requests of this kind have taken, if there were any. */
  ofKind(kind: string): number | undefined {
    const shared = this.kinds.get(kind) ?? this.older.get(kind);
    return shared?.samples ? shared.ms : undefined;
  }

  sharedOf(kind: string): Timing {
    const known = this.kinds.get(kind);
    if (known !== undefined) return known;
    const timing = this.older.get(kind) ?? new Timing(kind);
    if (this.kinds.set(kind, timing).size > KINDS) [this.older, this.kinds] = [this.kinds, new Map()];
    return timing;
  }

  /** Finds or makes a client's timing for a kind, and moves it to the front. The one used longest ago makes room. */
  ownOf(client: Timed, kind: string): Timing {
    let found = client.timings?.kind === kind ? client.timings : undefined;
    for (let timing = client.timings, kept = 1; timing?.next && !found; timing = timing.next, kept++) {
      if (timing.next.kind === kind) found = timing.next;
      if (found || kept === KINDS_PER_CLIENT) timing.next = found?.next;
      if (timing.next === undefined) break;
    }
    found ??= new Timing(kind);
    if (found !== client.timings) found.next = client.timings;
    client.timings = found;
    // The quick ones among those that run together end first, so an average must span all of them several times.
    found.memory = Math.max(OWN_SAMPLES, 4 * client.running);
    return found;
  }
}
