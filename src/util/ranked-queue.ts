import { Heap, precedes, type Ranked } from './heap.js';

/** What a ranked queue holds. The queue owns these fields, and `heapIndex` is -1 outside it. */
export interface Queued<T> extends Ranked {
  before: T | undefined;
  after: T | undefined;
}

/** The `heapIndex` of an item that is in the list, and so not in the heap. */
const LISTED = -2;

/**
 * Gives items in the order that a heap would, but in constant time while they mostly come in order, as a round robin's
 * do when charges are alike. Items join the end of a linked list. Only one that belongs before the last goes in a heap.
 *
 * It does not use `Chain`: V8 slows down code that has seen more than four kinds of object, and both are on every request's path.
 */
export class RankedQueue<T extends Queued<T>> {
  size = 0;
  private head: T | undefined = undefined;
  private tail: T | undefined = undefined;
  private heap: Heap<T> | undefined = undefined;
  private nextOrder = 0;

  get first(): T | undefined {
    const { head } = this;
    const heaped = this.heap?.first;
    return heaped !== undefined && (head === undefined || precedes(heaped, head)) ? heaped : head;
  }

  has(item: T): boolean {
    return item.heapIndex !== -1;
  }

  /** In no particular order. */
  values(): T[] {
    const items = [...(this.heap?.values() ?? [])];
    for (let item = this.head; item !== undefined; item = item.after) items.push(item);
    return items;
  }

  add(item: T): void {
    const { tail } = this;
    this.size++;
    item.order = this.nextOrder++;
    if (tail !== undefined && item.rank < tail.rank) {
      this.heap ??= new Heap();
      this.heap.add(item, item.order);
      return;
    }
    item.heapIndex = LISTED;
    item.before = tail;
    if (tail === undefined) this.head = item;
    else tail.after = item;
    this.tail = item;
  }

  /** Call after changing an item's rank. */
  update(item: T): void {
    if (this.size === 1) return;
    this.remove(item);
    this.add(item);
  }

  /** Does nothing if the item is not in the queue. */
  remove(item: T): void {
    const { heapIndex, before, after } = item;
    if (heapIndex === -1) return;
    this.size--;
    if (heapIndex !== LISTED) {
      this.heap?.remove(item);
      return;
    }
    if (before === undefined) this.head = after;
    else before.after = after;
    if (after === undefined) this.tail = before;
    else after.before = before;
    item.before = item.after = undefined;
    item.heapIndex = -1;
  }
}
