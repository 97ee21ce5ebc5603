/** What a heap holds. The heap owns `order` and `heapIndex`, which is -1 outside it. */
export interface Ranked {
  rank: number;
  order: number;
  heapIndex: number;
}

export function precedes(a: Ranked, b: Ranked): boolean {
  return a.rank < b.rank || (a.rank === b.rank && a.order < b.order);
}

/** A binary heap: the lowest rank first, and equal ranks in the order in which they were given. */
export class Heap<T extends Ranked> {
  private readonly items: T[] = [];
  private nextOrder = 0;

  get size(): number {
    return this.items.length;
  }

  get first(): T | undefined {
    return this.items[0];
  }

  /** In no particular order. */
  values(): readonly T[] {
    return this.items;
  }

  /** `order` is for a caller that ranks these items among others of its own. */
  add(item: T, order = this.nextOrder++): void {
    item.order = order;
    this.place(item, this.items.push(item) - 1);
  }

  /** Call after changing an item's rank. */
  update(item: T): void {
    item.order = this.nextOrder++;
    this.place(item, item.heapIndex);
  }

  /** Does nothing if the item is not in the heap. */
  remove(item: T): void {
    if (item.heapIndex < 0) return;
    const last = this.items.pop() as T;
    if (last !== item) this.place(last, item.heapIndex);
    item.heapIndex = -1;
  }

  /** Moves the hole at `index` up or down to where `item` belongs, and fills it. */
  private place(item: T, index: number): void {
    const { items } = this;
    while (index > 0) {
      const above = (index - 1) >> 1;
      if (!precedes(item, items[above] as T)) break;
      this.put(items[above] as T, index);
      index = above;
    }
    for (let below = 2 * index + 1; below < items.length; below = 2 * index + 1) {
      if (below + 1 < items.length && precedes(items[below + 1] as T, items[below] as T)) below++;
      if (!precedes(items[below] as T, item)) break;
      this.put(items[below] as T, index);
      index = below;
    }
    this.put(item, index);
  }

  private put(item: T, index: number): void {
    this.items[index] = item;
    item.heapIndex = index;
  }
}
