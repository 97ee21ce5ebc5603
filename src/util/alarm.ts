import type { Clock } from './clock.js';

/** One timer for a deadline that keeps moving. It may ring early, and is reset only when it would ring late. */
export class Alarm {
  private at = Infinity;
  private cancel: (() => void) | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly ring: () => void,
  ) {}

  /** Whether it should have rung by now. */
  isDue(now: number): boolean {
    return this.at <= now;
  }

  ringBy(at: number, now: number): void {
    if (at < this.at) this.set(at, now);
  }

  private set(at: number, now: number): void {
    this.clear();
    this.at = at;
    this.cancel = this.clock.setTimer(() => {
      this.clear();
      this.ring();
    }, at - now);
  }

  clear(): void {
    this.cancel?.();
    this.cancel = undefined;
    this.at = Infinity;
  }
}
