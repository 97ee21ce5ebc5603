import type { Balance } from '../../limits/limit.js';
import type { TokenBucket } from '../../limits/token-bucket.js';
import { Queue } from './queue.js';
import type { TrafficClass } from './traffic-class.js';

const NO_BALANCES: readonly Balance[] = [];

/** All that is remembered of one client. There can be 100,000 of these, so each field counts. */
export class Client {
  /** Its requests that have not ended: waiting, running, or open without a slot. */
  open = 0;
  waiting = 0;
  running = 0;
  /** The first of its queues, one for each class that it has used; `sibling` leads to the rest. */
  queues: Queue | undefined = undefined;
  balances: readonly Balance[] = NO_BALANCES;
  /** The bucket of the top-level `perClient.rate`. */
  pace: TokenBucket | undefined = undefined;
  /** Under `fairness: time`, how long its requests hold a slot, and when one last ended or it last had none. */
  serviceMs: number | undefined = undefined;
  progressAt: number | undefined = undefined;

  /** Its place in the client table. */
  tier = 0;
  previous: Client | undefined = undefined;
  next: Client | undefined = undefined;
  listedAt: number;

  constructor(
    readonly key: string,
    readonly firstSeen: number,
  ) {
    this.listedAt = firstSeen;
  }

  queueIn(cls: TrafficClass): Queue {
    let queue = this.queues;
    while (queue !== undefined && queue.cls !== cls) queue = queue.sibling;
    if (queue !== undefined) return queue;
    this.queues = new Queue(this, cls, this.queues);
    return this.queues;
  }

  /** Whether forgetting this client would hand it no budget that it has not got anyway. */
  hasFullBudgets(now: number): boolean {
    const isFull = (balance: Balance | TokenBucket | undefined): boolean =>
      balance === undefined || balance.remaining(now) >= balance.terms.burst;
    for (let queue = this.queues; queue !== undefined; queue = queue.sibling) {
      if (!isFull(queue.pace)) return false;
    }
    return isFull(this.pace) && this.balances.every(isFull);
  }
}
