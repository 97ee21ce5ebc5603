import type { TokenBucket } from '../../limits/token-bucket.js';
import { Chain, List } from '../../util/list.js';
import { Flow, RoundRobin } from '../tree/round-robin.js';
import { Counters } from './counters.js';
import type { Queue } from './queue.js';
import type { ClassSettings } from './settings.js';
import type { Ticket } from './ticket.js';

/** A class at work: its clients' queues, and what it has running. */
export class TrafficClass extends Flow {
  /** The queues that have something waiting and are not held by a cap of their own. */
  readonly queues = new RoundRobin<Queue>();
  /** Every waiting request, oldest first, which is the order in which they time out. */
  readonly waiting = new Chain<Ticket>();
  /** Requests that gave their slot back and want one again. */
  readonly returning = new Chain<Ticket>();
  bucket: TokenBucket | undefined = undefined;
  waitingClients = 0;
  running = 0;
  /** With a store, the part of a weight for the whole class that counts at this gateway. */
  part = 1;
  readonly counters = new Counters();
  /** The queues of each length, from 2 up. While `longest` is 1, there are none. */
  private readonly byLength: List<Queue>[] = [];
  private longest = 1;

  constructor(
    readonly name: string,
    public settings: ClassSettings,
  ) {
    super();
  }

  get weight(): number {
    return this.settings.weight * this.part;
  }

  /** Its weight against other classes while this many of its clients wait. */
  weightWith(clients: number): number {
    return this.settings.weightPer === 'client' ? this.weight * Math.max(1, clients) : this.weight;
  }

  /** The request to drop first: the newest of the longest queue. */
  get mostExpendable(): Ticket | undefined {
    return this.longest > 1 ? this.byLength[this.longest - 2]?.last?.first?.ahead : this.waiting.last;
  }

  add(ticket: Ticket): void {
    const { queue } = ticket;
    queue.push(ticket);
    this.waiting.push(ticket);
    if (queue.length === 1) this.waitingClients++;
    else this.refile(queue, queue.length - 1);
  }

  remove(ticket: Ticket): void {
    const { queue } = ticket;
    queue.remove(ticket);
    this.waiting.remove(ticket);
    if (queue.length === 0) this.waitingClients--;
    else this.refile(queue, queue.length + 1);
  }

  /** Lengths change by one at a time, so the longest is always at most one step away. */
  private refile(queue: Queue, oldLength: number): void {
    const { byLength } = this;
    const { length } = queue;
    if (queue.lengthLink !== undefined) byLength[oldLength - 2]?.remove(queue.lengthLink);
    if (length - 1 > byLength.length) byLength.push(new List());
    queue.lengthLink = length > 1 ? byLength[length - 2]?.push(queue) : undefined;
    if (length > this.longest || byLength[this.longest - 2]?.size === 0) this.longest = length;
    if (byLength.length > 2 * this.longest + 128) byLength.length = this.longest;
  }
}
