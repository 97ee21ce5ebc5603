import { Heap, type Ranked } from './heap.js';

interface Hold<T> extends Ranked {
  held: T;
}

/** Things set aside until a given time, or until someone lets them go sooner. */
export class Holds<T> {
  private readonly holds = new Map<T, Hold<T>>();
  private readonly byTime = new Heap<Hold<T>>();

  get size(): number {
    return this.holds.size;
  }

  /** When the first hold runs out. */
  get nextAt(): number {
    return this.byTime.first?.rank ?? Infinity;
  }

  /** One whose time has come. It stays held until it is deleted. */
  due(now: number): T | undefined {
    return this.nextAt <= now ? this.byTime.first?.held : undefined;
  }

  has(held: T): boolean {
    return this.holds.size > 0 && this.holds.has(held);
  }

  all(): T[] {
    return [...this.holds.keys()];
  }

  /** Replaces any earlier hold on the same thing. */
  add(held: T, until: number): void {
    this.delete(held);
    const hold: Hold<T> = { rank: until, order: 0, heapIndex: -1, held };
    this.holds.set(held, hold);
    this.byTime.add(hold);
  }

  delete(held: T): void {
    const hold = this.holds.size > 0 ? this.holds.get(held) : undefined;
    if (hold === undefined) return;
    this.holds.delete(held);
    this.byTime.remove(hold);
  }
}
