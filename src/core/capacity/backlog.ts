// Which request to drop when too many wait. Queue space is shared along the tree, as turns are.

import { Tally } from '../../util/tally.js';
import type { Node } from '../tree/node.js';
import type { Queue, Ticket, TrafficClass } from './state.js';

/** Keeps a class's `backlog` up to date, if it has one, after a request has joined or left a queue. */
export function countInBacklog(queue: Queue, by: 1 | -1): void {
  const { cls } = queue;
  const path: Node[] = [];
  for (let node: Node = queue; node !== cls; node = node.parent as Node) path.unshift(node);
  cls.backlog?.change(path, by);
  if (cls.arrivals.size === 0) cls.backlog = undefined;
}

/**
 * Of the lowest priority, the class with most waiting per unit of weight loses. In it the member with most waiting
 * does, and so on down to a queue, which loses its newest request. Something must be waiting.
 */
export function mostExpendable(classes: readonly TrafficClass[]): Ticket {
  const load = (cls: TrafficClass): number => cls.waiting / cls.weightWith(cls.waitingMembers);
  const isWorse = (a: TrafficClass, b: TrafficClass): boolean =>
    (b.settings.priority - a.settings.priority || load(a) - load(b)) > 0;
  const cls = classes
    .filter(({ waiting }) => waiting > 0)
    .reduce((worst, one) => (isWorse(one, worst) ? one : worst));
  if (cls.backlog === undefined) {
    cls.backlog = new Tally();
    for (const { queue } of cls.arrivals) countInBacklog(queue, 1);
  }
  const queue = cls.backlog.heaviest().at(-1) as Queue;
  // Where every member has one request, the newest of all goes.
  return (cls.waiting === cls.waitingMembers ? cls.arrivals.last : queue.first?.ahead) as Ticket;
}
