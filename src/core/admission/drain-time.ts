import type { TokenBucket } from '../../limits/token-bucket.js';
import { HOUR, SECOND } from '../../policy/units.js';
import { fractionOf } from '../../util/hash.js';
import type { Capacity } from '../capacity/capacity.js';
import type { Ticket } from '../capacity/ticket.js';
import type { TrafficClass } from '../capacity/traffic-class.js';

/** Clients' waits are lengthened by up to this much, so that they do not all return at once. */
const SPREAD = 0.1;

/**
 * Estimates how long the queue of a refused request needs to drain, if everyone who waits now goes on waiting.
 * Each cap is shared out as the round robin would, and the tightest decides.
 */
export function drainTime(
  { queue, cost }: Ticket,
  classes: Iterable<TrafficClass>,
  capacity: Capacity,
  now: number,
): number {
  const { cls, client } = queue;
  const { settings } = cls;
  const clients = cls.waitingClients + (queue.length > 0 ? 0 : 1);
  const weight = cls.weightWith(clients);
  let allWeight = weight;
  for (const other of classes) {
    if (other !== cls && other.waitingClients > 0) allWeight += other.weightWith(other.waitingClients);
  }
  const share = weight / allWeight / clients;

  const tokens = queue.length > 0 ? queue.cost : cost;
  // A bucket in debt serves nobody until that is repaid; then this queue gets its part of the refill.
  const refillTime = (bucket: TokenBucket | undefined, part: number): number => {
    if (bucket === undefined) return 0;
    const debt = Math.max(0, -bucket.remaining(now));
    return ((debt + tokens / part) * bucket.terms.windowMs) / bucket.terms.amount;
  };
  const slots = Math.min(
    // A lease may be of no slot at all, but not for long.
    Math.max(1, capacity.concurrency) * share,
    Math.max(1, settings.concurrency) / clients,
    settings.clientConcurrency,
  );
  const work = Math.max(1, queue.length) * (client.serviceMs ?? capacity.serviceMs ?? SECOND / 10);
  const ms = Math.max(
    refillTime(capacity.bucket, share),
    refillTime(cls.bucket, 1 / clients),
    refillTime(capacity.paceOf(queue), 1),
    work / slots,
  );
  return Math.max(1, Math.ceil(Math.min(ms, HOUR) * (1 + SPREAD * fractionOf(client.key))));
}
