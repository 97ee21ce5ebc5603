import type { Capacity } from '../core/capacity/capacity.js';
import type { Queue, Ticket, TrafficClass } from '../core/capacity/state.js';
import { SECOND } from '../policy/units.js';
import { fractionOf } from '../util/hash.js';

/** Rates are averages in which the past fades by a factor of e in this time. */
const MEMORY_MS = SECOND / 2;
/** What waits is to be served within this time. */
const DRAIN_MS = SECOND / 4;
/** A client is forgotten when it sends less than this many requests a second. */
const FAINT = 0.02;
const REPORTED = 32;
const REMEMBERED = 256;

/** What one client asks of one gateway or, with an `id` of -1, what `count` lighter ones do together. */
export interface Ask {
  class: string;
  /** A hash of the client's key. */
  id: number;
  count: number;
  /** Cost a second. */
  rate: number;
  slots: number;
}

/** Requests and their cost, each a second. */
interface Flow {
  requests: number;
  cost: number;
}

const idOf = ({ client }: Queue): number => Math.floor(fractionOf(client.key) * 2 ** 32);

function flowOf<Key>(flows: Map<Key, Flow>, key: Key): Flow {
  return flows.get(key) ?? (flows.set(key, { requests: 0, cost: 0 }).get(key) as Flow);
}

/** Measures what clients would use of this gateway if nobody else held them back. */
export class Demand {
  /** The queues that the last report named, by their place in it. */
  reported = new Map<Ask, Queue>();
  private flows = new Map<Queue, Flow>();
  /** Of the clients that were too light to be remembered. */
  private readonly rest = new Map<TrafficClass, Flow>();

  constructor(
    private readonly capacity: Capacity,
    private measuredAt: number,
  ) {}

  add({ queue, cost }: Ticket): void {
    const flow = flowOf(this.flows, queue);
    flow.requests += SECOND / MEMORY_MS;
    flow.cost += (cost * SECOND) / MEMORY_MS;
  }

  report(classes: Iterable<TrafficClass>, now: number): Ask[] {
    this.fade(now);
    const ranked = [...this.flows]
      .map(([queue, flow]) => ({ queue, flow, ask: this.askOf(queue, flow) }))
      .sort((a, b) => b.ask.slots - a.ask.slots);
    this.reported = new Map(ranked.slice(0, REPORTED).map(({ ask, queue }) => [ask, queue]));
    const asks = [...this.reported.keys()];
    for (const cls of classes) {
      const lighter = ranked.slice(REPORTED).filter(({ queue }) => queue.cls === cls);
      const others = this.restOf(cls, lighter);
      if (others.slots > 0) asks.push(others);
    }
    for (const { queue, flow } of ranked.slice(REMEMBERED)) {
      const rest = flowOf(this.rest, queue.cls);
      rest.requests += flow.requests;
      rest.cost += flow.cost;
      this.flows.delete(queue);
    }
    return asks;
  }

  private fade(now: number): void {
    const kept = Math.exp((this.measuredAt - now) / MEMORY_MS);
    this.measuredAt = now;
    for (const flow of [...this.flows.values(), ...this.rest.values()]) {
      flow.requests *= kept;
      flow.cost *= kept;
    }
    for (const [cls, { requests }] of this.rest) if (requests < FAINT) this.rest.delete(cls);
    for (const [queue, { requests }] of this.flows)
      if (requests < FAINT && queue.waiting + queue.running === 0) this.flows.delete(queue);
  }

  private slotsFor({ requests }: Flow, serviceMs = this.capacity.serviceMs ?? SECOND / 10): number {
    return (requests * Math.max(0.1, serviceMs)) / SECOND;
  }

  /** A client asks for no more than its own caps would let it have. */
  private askOf(queue: Queue, flow: Flow): Ask {
    const { pace, clientConcurrency } = queue.cls.settings;
    const slots = Math.max(queue.running, this.slotsFor(flow, queue.client.serviceMs)) + queue.waiting;
    const rate = flow.cost + (queue.cost * SECOND) / DRAIN_MS;
    return {
      class: queue.cls.name,
      id: idOf(queue),
      count: 1,
      rate: Math.min(rate, pace ? (pace.amount * SECOND) / pace.windowMs : Infinity),
      slots: Math.min(slots, clientConcurrency),
    };
  }

  /** The class's clients that the report does not name: the `lighter` ones, and those that are not remembered. */
  private restOf(cls: TrafficClass, lighter: { queue: Queue; ask: Ask }[]): Ask {
    const flow = this.rest.get(cls) ?? { requests: 0, cost: 0 };
    const rest = {
      class: cls.name,
      id: -1,
      count: lighter.length,
      rate: flow.cost,
      slots: this.slotsFor(flow),
    };
    for (const { ask } of lighter) {
      rest.rate += ask.rate;
      rest.slots += ask.slots;
    }
    let [waiting, clients] = [cls.waiting, cls.waitingQueues];
    for (const queue of this.flows.keys()) {
      if (queue.cls !== cls || queue.waiting === 0) continue;
      waiting -= queue.waiting;
      clients--;
    }
    rest.count = Math.max(1, rest.count + clients);
    rest.rate += (waiting * (cls.arrivals.first?.cost ?? 1) * SECOND) / DRAIN_MS;
    rest.slots += waiting;
    return rest;
  }
}
