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
