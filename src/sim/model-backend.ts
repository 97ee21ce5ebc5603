import { Alarm } from '../util/alarm.js';
import type { Clock } from '../util/clock.js';
import { Machine, type MachineModel } from './machine.js';

export interface BackendModel extends MachineModel {
  /** The round trip to it, during which a request holds a slot of fairlane's but none of the backend's. */
  delay?: number | undefined;
  changes?: readonly { at: number; slots: number }[] | undefined;
}

/** A backend in virtual time. `answer` hears of each request once, and whether it succeeded. */
export class ModelBackend<T> {
  private readonly machine: Machine<T>;
  private readonly alarm: Alarm;
  private size: number;
  /** The slots' time, busy or not, up to `sizedAt`. */
  private offeredMs = 0;
  private sizedAt = 0;

  constructor(
    private readonly model: BackendModel,
    private readonly clock: Clock,
    private readonly answer: (item: T, worked: boolean) => void,
  ) {
    this.size = model.slots;
    this.machine = new Machine(model, (item, worked) => this.reply(item, worked));
    this.alarm = new Alarm(clock, () => {
      // Adding a difference back to a time may fall short of it by a rounding error.
      const { nextEnd } = this.machine;
      this.machine.advance(nextEnd - clock.now() < 1e-6 ? Math.max(nextEnd, clock.now()) : clock.now());
      this.setAlarm();
    });
    for (const { at, slots } of model.changes ?? []) clock.setTimer(() => this.resize(slots), at);
  }

  get mostInside(): number {
    return this.machine.mostInside;
  }

  send(item: T, workMs: number, usesSlot: boolean): void {
    this.machine.send(item, workMs, usesSlot, this.clock.now());
    this.setAlarm();
  }

  /** The slots' time since the start: how much of it went into work, and how much there was. */
  usage(): { workedMs: number; offeredMs: number } {
    const now = this.clock.now();
    return {
      workedMs: this.machine.workedMs(now),
      offeredMs: this.offeredMs + this.size * (now - this.sizedAt),
    };
  }

  private reply(item: T, worked: boolean): void {
    const { delay } = this.model;
    if (delay) this.clock.setTimer(() => this.answer(item, worked), delay);
    else this.answer(item, worked);
  }

  private resize(slots: number): void {
    this.offeredMs = this.usage().offeredMs;
    this.sizedAt = this.clock.now();
    this.size = slots;
    this.machine.resize(slots, this.sizedAt);
    this.setAlarm();
  }

  private setAlarm(): void {
    this.alarm.ringBy(this.machine.nextEnd, this.clock.now());
  }
}
