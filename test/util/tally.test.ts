import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Tally } from '../../src/util/tally.js';
import { holds, int, listOf, record } from '../properties/driver.js';

it('follows the largest count at each level, and among equals the one that grew last', () => {
  const tally = new Tally();
  expect(tally.heaviest()).toEqual([]);
  tally.change(['solo'], 3);
  tally.change(['org', 'a'], 2);
  tally.change(['org', 'b'], 2);
  expect(tally.heaviest()).toEqual(['org', 'b']);
  tally.change(['org', 'b'], -2);
  expect(tally.heaviest()).toEqual(['solo']);
  expect(tally.heaviest(['org'])).toEqual(['org', 'a']);
});

it('agrees with a plain list, and keeps nothing once all is taken out', () => {
  const paths = listOf(fc.constantFrom('x', 'y', 'z'), 3, 3);
  const property = fc.property(listOf(record({ path: paths, takeOut: int(0, 20) }), 1, 60), (steps) => {
    const tally = new Tally();
    const list = [];
    const countOf = (start) => list.filter((path) => start.every((key, level) => path[level] === key)).length;
    for (const { path, takeOut } of steps) {
      list.push(path);
      tally.change(path, 1);
      for (const gone of list.splice(takeOut, 1)) tally.change(gone, -1);
      const heaviest = tally.heaviest();
      expect(heaviest).toHaveLength(list.length > 0 ? 3 : 0);
      for (const level of heaviest.keys()) {
        const counts = ['x', 'y', 'z'].map((key) => countOf([...heaviest.slice(0, level), key]));
        expect(tally.count(heaviest.slice(0, level + 1))).toBe(Math.max(...counts));
      }
    }
    for (const path of list) tally.change(path, -1);
    expect([tally.count([]), tally.heaviest()]).toEqual([0, []]);
  });
  holds(property, 30);
});
