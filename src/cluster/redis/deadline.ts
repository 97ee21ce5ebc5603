import { Chain, type Chained } from '../../util/list.js';

const TICKS = 5;

interface Pending extends Chained<Pending> {
  dueAt: number;
  reject(error: Error): void;
}

/**
 * Rejects what takes too long. It counts the ticks of one timer and not the time, so that a pause of this process,
 * during which the answer lay unread, is not blamed on Redis.
 */
export class Deadline {
  private readonly pending = new Chain<Pending>();
  private timer: NodeJS.Timeout | undefined = undefined;
  private ticks = 0;

  constructor(private readonly ms: number) {}

  /** `work` may ask whether it has been given up on, so as not to start anything more. */
  within<T>(work: (isLate: () => boolean) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const dueAt = this.ticks + TICKS + 1;
      const call: Pending = { dueAt, reject, previous: undefined, next: undefined };
      this.pending.push(call);
      this.timer ??= setInterval(() => this.tick(), Math.min(this.ms / TICKS, 2 ** 31 - 1)).unref();
      const isLate = (): boolean => this.ticks >= dueAt;
      work(isLate)
        .finally(() => isLate() || this.pending.remove(call))
        .then(resolve, reject);
    });
  }

  private tick(): void {
    const { pending } = this;
    this.ticks++;
    while (pending.first !== undefined && pending.first.dueAt <= this.ticks)
      pending.shift()?.reject(new Error(`no answer within ${this.ms} ms`));
    if (pending.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
