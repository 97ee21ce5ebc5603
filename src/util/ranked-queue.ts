import { Heap, precedes, type Ranked } from './heap.js';
import { Chain, type Chained } from './list.js';

/** The `heapIndex` of an item that is in the list, and so not in the heap. */
const LISTED = -2;

/**
 * Gives items in the order that a heap would, but in constant time while they mostly come in order, as a round robin's
 * do when charges are alike. Items join the end of a plain list. Only one that belongs before the last goes in a heap.
 */
export class RankedQueue<T extends Ranked & Chained<T>> {
  size = 0;
  private readonly list = new Chain<T>();
  private heap: Heap<T> | undefined = undefined;
  private nextOrder = 0;

  get first(): T | undefined {
    const listed = this.list.first;
    if (this.size === this.list.size) return listed;
    const heaped = this.heap?.first as T;
    return listed === undefined || precedes(heaped, listed) ? heaped : listed;
  }

  has(item: T): boolean {
    return item.heapIndex !== -1;
  }

  /** In no particular order. */
  values(): T[] {
    return [...(this.heap?.values() ?? []), ...this.list];
  }

  add(item: T): void {
    const { last } = this.list;
    this.size++;
    item.order = this.nextOrder++;
    if (last === undefined || item.rank >= last.rank) {
      item.heapIndex = LISTED;
      this.list.push(item);
    } else {
      this.heap ??= new Heap();
      this.heap.add(item, item.order);
    }
  }

  /** Call after changing an item's rank. */
  update(item: T): void {
    if (this.size === 1) return;
    this.remove(item);
    this.add(item);
  }

  /** Does nothing if the item is not in the queue. */
  remove(item: T): void {
    if (item.heapIndex === -1) return;
    this.size--;
    if (item.heapIndex === LISTED) this.list.remove(item);
    else this.heap?.remove(item);
    item.heapIndex = -1;
  }
}
