import { setImmediate } from 'node:timers';
import { Chain, type Chained } from '../../util/list.js';

/** The requests that are parsed in one turn of the event loop: enough to gain from reading and writing in rounds. */
const USUAL_BUDGET = 128;
/** The same for connections whose requests keep being refused. */
const REFUSED_BUDGET = 4;
/** Node accepts one connection in a turn, so turns must be short for as long as more may be waiting. */
const ACCEPTING_BUDGET = 4;
/** So many bytes count as one more request. */
const BYTES_PER_REQUEST = 4096;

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
class Rotation<Item> {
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

/** A connection, as the pacer sees it. */
interface Reader {
  readonly holder: Holder;
  readonly keepsBeingRefused: boolean;
  takeTurn(): void;
}

class Lane {
  readonly waiting = new Rotation<Reader>();
  spent = 0;

  constructor(public budget: number) {}

  get hasBudget(): boolean {
    return this.spent < this.budget;
  }

  /** Serves those that wait from what is left of this turn's budget, and then starts the next turn's. */
  endTurn(nextBudget: number): void {
    while (this.hasBudget && !this.waiting.isEmpty) this.waiting.shift()?.takeTurn();
    this.spent = 0;
    this.budget = nextBudget;
  }
}

/**
 * Shares the gateway's own time. Each turn of the event loop parses a bounded number of requests, and connections
 * with more wait in a round robin. It sets no rate: while any wait, one turn follows another at once.
 */
export class Pacer {
  private readonly usual = new Lane(USUAL_BUDGET);
  private readonly refused = new Lane(REFUSED_BUDGET);
  private hasAccepted = false;
  private isScheduled = false;

  /** Whether a connection may be read at once, without passing any that wait. */
  mayRead(reader: Reader): boolean {
    const lane = this.laneOf(reader);
    return lane.hasBudget && lane.waiting.isEmpty;
  }

  /** Counts a piece that is about to be parsed, and that holds at most one request's head. */
  charge(reader: Reader, bytes: number): void {
    this.laneOf(reader).spent += 1 + bytes / BYTES_PER_REQUEST;
    this.schedule();
  }

  enqueue(reader: Reader): void {
    this.laneOf(reader).waiting.push(reader.holder, reader);
    this.schedule();
  }

  noteAccept(): void {
    this.hasAccepted = true;
    this.schedule();
  }

  private laneOf(reader: Reader): Lane {
    return reader.keepsBeingRefused ? this.refused : this.usual;
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(this.endTurn);
  }

  private readonly endTurn = (): void => {
    const { usual, refused, hasAccepted } = this;
    usual.endTurn(hasAccepted ? ACCEPTING_BUDGET : USUAL_BUDGET);
    refused.endTurn(REFUSED_BUDGET);
    this.hasAccepted = this.isScheduled = false;
    if (hasAccepted || !usual.waiting.isEmpty || !refused.waiting.isEmpty) this.schedule();
  };
}
