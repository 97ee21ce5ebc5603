import type { Client } from './state.js';

/** Knows how many clients have work waiting or running, and when anyone but a given client last had. */
export class Activity {
  count = 0;
  private latest: Client | undefined = undefined;
  private latestAt = -Infinity;
  /** When a client other than `latest` was last seen. */
  private otherAt = -Infinity;

  /** Changes how much a client has waiting and running. */
  change(client: Client, waiting: number, running: number): void {
    const before = client.waiting + client.running;
    client.waiting += waiting;
    client.running += running;
    if (before === 0) this.count++;
    else if (before + waiting + running === 0) this.count--;
  }

  see(client: Client, now: number): void {
    if (client !== this.latest) this.otherAt = this.latestAt;
    this.latest = client;
    this.latestAt = now;
  }

  /** How many clients there are with `client` among them. */
  countWith(client: Client): number {
    return client.waiting + client.running > 0 ? this.count : this.count + 1;
  }

  othersSeenAt(client: Client, now: number): number {
    if (this.countWith(client) > 1) return now;
    return client === this.latest ? this.otherAt : this.latestAt;
  }
}
