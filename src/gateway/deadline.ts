import { Alarm } from '../util/alarm.js';
import { systemClock } from '../util/clock.js';

/** A sweep looks at every open request, so two are at least this far apart. */
const SWEEP_MS = 20;

interface Timed {
  readonly deadline: Deadline;
  expire(): void;
}

/** One timer for the deadlines of all open requests. Nearly none is reached, and so none pays for a timer of its own. */
export function deadlineAlarm(exchanges: Iterable<Timed>): Alarm {
  const alarm = new Alarm(systemClock, () => {
    const now = systemClock.now();
    const expired: Timed[] = [];
    for (const exchange of exchanges) {
      const { due } = exchange.deadline;
      if (due <= now) expired.push(exchange);
      else alarm.ringBy(Math.max(due, now + SWEEP_MS), now);
    }
    for (const exchange of expired) if (exchange.deadline.due <= now) exchange.expire();
  });
  return alarm;
}

/** A time limit that progress pushes back. */
export class Deadline {
  due = Infinity;
  private ms = Infinity;

  constructor(private readonly alarm: Alarm) {}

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
  }
}
