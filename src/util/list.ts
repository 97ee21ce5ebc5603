/** Something that can be in one chain at a time. The chain owns both fields. */
export interface Chained<T> {
  previous: T | undefined;
  next: T | undefined;
}

/**
 * A doubly linked list whose items are their own links, so that joining it allocates nothing.
 *
 * Prefer it to a long-lived Set for large things that come and go with each request. A Set keeps replacing its table,
 * and each old table points to its items and to the next table, so that none of them is collected young.
 */
export class Chain<T extends Chained<T>> {
  size = 0;
  first: T | undefined = undefined;
  last: T | undefined = undefined;

  push(item: T): void {
    const { last } = this;
    item.previous = last;
    if (last === undefined) this.first = item;
    else last.next = item;
    this.last = item;
    this.size++;
  }

  remove(item: T): void {
    const { previous, next } = item;
    if (previous === undefined) this.first = next;
    else previous.next = next;
    if (next === undefined) this.last = previous;
    else next.previous = previous;
    // A dead item that points on would keep its successors from being collected young.
    item.previous = item.next = undefined;
    this.size--;
  }

  shift(): T | undefined {
    const { first } = this;
    if (first !== undefined) this.remove(first);
    return first;
  }

  /** For an item that is in no other chain. */
  has(item: T): boolean {
    return item.previous !== undefined || item === this.first;
  }

  /** While it is iterated, the only change allowed is to remove the current item. */
  *[Symbol.iterator](): Iterator<T> {
    for (let item = this.first; item !== undefined; ) {
      const { next } = item;
      yield item;
      item = next;
    }
  }
}
