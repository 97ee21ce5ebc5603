import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Heap } from '../../src/util/heap.js';
import { RankedQueue } from '../../src/util/ranked-queue.js';
import { holds, int, listOf, record } from '../properties/driver.js';

const itemsOf = (count) =>
  Array.from({ length: count }, (_, id) => ({ id, rank: 0, order: 0, heapIndex: -1 }));

it('gives the order that a heap gives', () => {
  const steps = listOf(record({ id: int(0, 11), rank: int(0, 6), leaves: fc.boolean() }), 1, 200);
  const property = fc.property(steps, (changes) => {
    const sides = [new RankedQueue(), new Heap()].map((structure) => ({ structure, items: itemsOf(12) }));
    for (const [time, { id, rank, leaves }] of changes.entries()) {
      for (const { structure, items } of sides) {
        const item = items[id];
        const isIn = item.heapIndex !== -1;
        if (isIn && leaves) structure.remove(item);
        else {
          item.rank = rank + Math.floor(time / 8);
          if (isIn) structure.update(item);
          else structure.add(item);
        }
      }
      const [ours, theirs] = sides.map(({ structure }) => [structure.first?.id, structure.size]);
      expect(ours).toEqual(theirs);
    }
  });
  holds(property, 200);
});
