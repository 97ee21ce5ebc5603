import type { Capacity } from './capacity.js';
import type { Queue, TrafficClass } from './state.js';

/**
 * The waiting queues that might have a spare slot, so that finding one does not mean looking at every backlogged queue.
 * A queue that turns out not to be light is dropped, and is offered again when its client's requests come or go.
 */
export class LightQueues {
  private readonly byClass = new Map<TrafficClass, Set<Queue>>();

  constructor(private readonly capacity: Capacity) {}

  offer(queue: Queue): void {
    if (queue.first === undefined) return;
    const queues = this.byClass.get(queue.cls) ?? new Set();
    this.byClass.set(queue.cls, queues.add(queue));
  }

  drop(queue: Queue): void {
    this.byClass.get(queue.cls)?.delete(queue);
  }

  /** A ready queue of a light client: of the highest priority that has one, and within a class the first offered. */
  find(now: number): Queue | undefined {
    let found: Queue | undefined;
    for (const [cls, queues] of this.byClass) {
      if (cls.isReady && cls.settings.priority > (found?.cls.settings.priority ?? -Infinity))
        found = this.findIn(queues, now) ?? found;
    }
    return found;
  }

  private findIn(queues: Set<Queue>, now: number): Queue | undefined {
    const { reserves, concurrency } = this.capacity;
    for (const queue of queues) {
      if (queue.isReady && reserves.isLight(queue.client, concurrency, now)) return queue;
      // One with something running stays, as others' coming and going changes its share. There are no more of them than slots.
      if (!queue.isReady || queue.client.running === 0) queues.delete(queue);
    }
    return undefined;
  }
}
