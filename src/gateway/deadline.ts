import { Alarm } from '../util/alarm.js';
import { systemClock } from '../util/clock.js';

/** A time limit that progress pushes back. Moving it later costs no timer. */
export class Deadline {
  private ms = Infinity;
  private due = Infinity;
  private readonly alarm = new Alarm(systemClock, () => this.check());

  constructor(private readonly onExpired: () => void) {}

  set(ms: number): void {
    const now = systemClock.now();
    this.ms = ms;
    this.due = now + ms;
    this.alarm.ringBy(this.due, now);
  }

  touch(): void {
    this.due = systemClock.now() + this.ms;
  }

  clear(): void {
    this.ms = this.due = Infinity;
    this.alarm.clear();
  }

  private check(): void {
    const now = systemClock.now();
    if (now >= this.due) this.onExpired();
    else this.alarm.ringBy(this.due, now);
  }
}
