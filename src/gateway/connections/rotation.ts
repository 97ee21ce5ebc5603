import { Chain, type Chained } from '../../util/list.js';

/** Whose something is: a network, and a client within it. */
export interface Holder {
  readonly network: string;
  readonly client: string;
}

interface Link<Item> extends Chained<Link<Item>> {
  readonly item: Item;
}

/** Takes a map's first entry out. Setting it again puts it last. */
function takeFirst<Value>(map: Map<string, Value>): [string, Value] {
  const entry = map.entries().next().value as [string, Value];
  map.delete(entry[0]);
  return entry;
}

/** A queue that is a round robin over networks, then over each network's clients, and first-come within a client. */
export class Rotation<Item> {
  private readonly networks = new Map<string, Map<string, Chain<Link<Item>>>>();

  get isEmpty(): boolean {
    return this.networks.size === 0;
  }

  push({ network, client }: Holder, item: Item): void {
    const clients = this.networks.get(network) ?? new Map<string, Chain<Link<Item>>>();
    const items = clients.get(client) ?? new Chain<Link<Item>>();
    items.push({ item, previous: undefined, next: undefined });
    this.networks.set(network, clients.set(client, items));
  }

  shift(): Item | undefined {
    if (this.isEmpty) return undefined;
    const [network, clients] = takeFirst(this.networks);
    const [client, items] = takeFirst(clients);
    const item = items.shift()?.item;
    if (items.size > 0) clients.set(client, items);
    if (clients.size > 0) this.networks.set(network, clients);
    return item;
  }
}
