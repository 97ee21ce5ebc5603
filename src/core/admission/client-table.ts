import { MINUTE, SECOND } from '../../policy/units.js';
import { Chain } from '../../util/list.js';
import { Client } from '../capacity/client.js';

/** The tiers, in the order in which they are forgotten. */
const SEEN_ONCE = 0;
const SEEN_AGAIN = 1;
const REGULAR = 2;
const REFUSED = 3;

/** Each tier may keep this part of the table against the tiers above it. */
const PROTECTED_PART = 1 / 8;
const LONG_IDLE = 10 * MINUTE;
/** How many long-idle clients of a tier are examined for one that can be forgotten without loss. */
const PROBES = 8;

/**
 * The clients that are remembered, at most `max` of them unless more than that have work in.
 *
 * Each tier lists its clients by when they were last seen, to the second. A flood of one-off keys churns only
 * the lowest tier, and a table full of refused clients still leaves new ones room for their limits to bite.
 */
export class ClientTable {
  max = Infinity;
  newFor = 0;
  private readonly clients = new Map<string, Client>();
  private readonly tiers = [SEEN_ONCE, SEEN_AGAIN, REGULAR, REFUSED].map(() => new Chain<Client>());

  get size(): number {
    return this.clients.size;
  }

  /** Whether a client is unknown, or was first seen less than `newFor` ago. Asking changes nothing. */
  isNew(key: string, now: number): boolean {
    const client = this.clients.get(key);
    return client === undefined || now - client.firstSeen < this.newFor;
  }

  /** The client that has just made a request. */
  visit(key: string, now: number): Client {
    const client = this.clients.get(key);
    if (client === undefined) return this.add(key, now);
    const due = now - client.listedAt >= SECOND;
    if (client.tier === REFUSED) {
      if (due) this.list(client, client.hasFullBudgets(now) ? REGULAR : REFUSED, now);
    } else {
      const tier = now - client.firstSeen < this.newFor ? SEEN_AGAIN : REGULAR;
      if (due || tier > client.tier) this.list(client, Math.max(tier, client.tier), now);
    }
    return client;
  }

  /** Notes that a client was refused. While it has a budget to lose, that makes it the last to be forgotten. */
  markRefused(client: Client, now: number): void {
    if (client.tier !== REFUSED && !client.hasFullBudgets(now)) this.list(client, REFUSED, now);
  }

  /** Notes that a client's last open request has ended. */
  markIdle(client: Client, now: number): void {
    if (!this.isListed(client)) this.list(client, client.tier, now);
  }

  private add(key: string, now: number): Client {
    while (this.clients.size >= this.max) {
      const client = this.findLongIdle(now) ?? this.findLeastValued();
      if (client === undefined) break;
      // One with work in is only taken off its list, so that it is not examined again until it is idle.
      this.unlist(client);
      if (client.open === 0) this.clients.delete(client.key);
    }
    const client = new Client(key, Math.floor(now));
    this.clients.set(key, client);
    this.list(client, SEEN_ONCE, now);
    return client;
  }

  private findLongIdle(now: number): Client | undefined {
    for (const tier of this.tiers) {
      for (let probe = 0; probe < PROBES; probe++) {
        const client = tier.first;
        if (client === undefined || now - client.listedAt < LONG_IDLE) break;
        if (client.hasFullBudgets(now)) return client;
        this.list(client, client.tier, client.listedAt);
      }
    }
    return undefined;
  }

  private findLeastValued(): Client | undefined {
    const part = Math.max(2, this.max * PROTECTED_PART);
    return (this.tiers.find(({ size }) => size > part) ?? this.tiers.find(({ size }) => size > 0))?.first;
  }

  private list(client: Client, tier: number, now: number): void {
    this.unlist(client);
    client.tier = tier;
    client.listedAt = Math.floor(now);
    this.tiers[tier]?.push(client);
  }

  private unlist(client: Client): void {
    if (this.isListed(client)) this.tiers[client.tier]?.remove(client);
  }

  private isListed(client: Client): boolean {
    return client.previous !== undefined || this.tiers[client.tier]?.first === client;
  }
}
