import { Heap, precedes, type Ranked } from '../../util/heap.js';

/** How many holes the line may have beyond its length in items, before it is closed up. */
const SPARE_HOLES = 1024;

/**
 * A heap for items that mostly come in order, as a round robin's do while charges are alike. Those stand in a plain
 * line, which they join and leave in constant time. Only one that belongs before the last of them goes in the heap.
 *
 * An item at `line[i]` has a `heapIndex` of `-2 - i`. One that leaves makes a hole, but never at `head` or the end.
 */
export class Rota<T extends Ranked> {
  size = 0;
  private readonly heap = new Heap<T>();
  private readonly line: (T | undefined)[] = [];
  private head = 0;
  private end = 0;
  private nextOrder = 0;

  get first(): T | undefined {
    const lined = this.head < this.end ? this.line[this.head] : undefined;
    if (this.heap.size === 0) return lined;
    const heaped = this.heap.first as T;
    return lined === undefined || precedes(heaped, lined) ? heaped : lined;
  }

  has(item: T): boolean {
    return item.heapIndex !== -1;
  }

  /** In no particular order. */
  values(): T[] {
    return [...this.heap.values(), ...this.line.filter((item) => item !== undefined)];
  }

  add(item: T): void {
    const { line, end } = this;
    const order = this.nextOrder++;
    this.size++;
    if (this.head < end && item.rank < (line[end - 1] as T).rank) {
      this.heap.add(item, order);
      return;
    }
    if (end > 2 * this.size + SPARE_HOLES) this.closeUp();
    item.order = order;
    this.append(item);
  }

  /** Call after changing an item's rank. */
  update(item: T): void {
    if (this.size === 1) return;
    this.remove(item);
    this.add(item);
  }

  /** Does nothing if the item is not in it. */
  remove(item: T): void {
    const { heapIndex } = item;
    if (heapIndex === -1) return;
    this.size--;
    if (heapIndex >= 0) {
      this.heap.remove(item);
      return;
    }
    const { line } = this;
    line[-2 - heapIndex] = undefined;
    item.heapIndex = -1;
    while (this.head < this.end && line[this.head] === undefined) this.head++;
    if (this.head === this.end) this.head = this.end = 0;
    else while (line[this.end - 1] === undefined) this.end--;
  }

  private append(item: T): void {
    item.heapIndex = -2 - this.end;
    this.line[this.end++] = item;
  }

  private closeUp(): void {
    const { line, head, end } = this;
    this.head = this.end = 0;
    for (let index = head; index < end; index++) {
      const item = line[index];
      line[index] = undefined;
      if (item !== undefined) this.append(item);
    }
  }
}
