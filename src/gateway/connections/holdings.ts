import { Tally } from '../../util/tally.js';
import type { Connection } from './connection.js';
import type { Holder } from './pacer.js';

/** How many connections are looked at to choose one, so that the choice takes constant time. */
const SAMPLE = 64;

/** Takes connections from the front and puts them at the back, so that the next sample has others. */
function sample(connections: Set<Connection>): Connection[] {
  const taken: Connection[] = [];
  for (const connection of connections) if (taken.push(connection) === SAMPLE) break;
  for (const connection of taken) {
    connections.delete(connection);
    connections.add(connection);
  }
  return taken.sort((a, b) => a.lastUse - b.lastUse);
}

function isExpendable({ isIdle, isUnfinished, isTrusted }: Connection): boolean {
  return isIdle || (isUnfinished && !isTrusted);
}

/** No network has a space in its name, so the two kinds of key cannot meet. */
function keysOf({ holder: { network, client } }: Connection): string[] {
  return [network, `${network} ${client}`];
}

/** Who holds which connections, and which one to close when there are too many. A trusted proxy is not a holder. */
export class Holdings {
  readonly all = new Set<Connection>();
  private readonly counts = new Tally<string>();
  private readonly byKey = new Map<string, Set<Connection>>();

  add(connection: Connection): void {
    this.all.add(connection);
    if (connection.isTrusted) return;
    const keys = keysOf(connection);
    this.counts.change(keys, 1);
    for (const key of keys) this.byKey.set(key, (this.byKey.get(key) ?? new Set()).add(connection));
  }

  /** Returns whether it was here. */
  delete(connection: Connection): boolean {
    if (!this.all.delete(connection)) return false;
    if (connection.isTrusted) return true;
    const keys = keysOf(connection);
    this.counts.change(keys, -1);
    for (const key of keys) {
      const held = this.byKey.get(key) as Set<Connection>;
      held.delete(connection);
      if (held.size === 0) this.byKey.delete(key);
    }
    return true;
  }

  /** Chooses the connection that makes room for a newcomer, which has not been added. It may be the newcomer itself. */
  choose(newcomer: Connection): Connection {
    const largest = this.largest();
    const candidates = sample(largest ?? this.all);
    const newest = candidates.at(-1);
    if (largest === undefined || newest === undefined) return candidates.find(isExpendable) ?? newcomer;
    // A request under way is broken off only for someone who holds less.
    if (this.holdsLess(newcomer.holder, newest.holder)) return candidates.find(isExpendable) ?? newest;
    return candidates.find(({ isIdle }) => isIdle) ?? newcomer;
  }

  /** A newcomer has sent no key yet. Within one network, it may be another client than a holder that has a key. */
  private holdsLess({ network: own }: Holder, { network, client }: Holder): boolean {
    return network === own ? client !== network : this.counts.count([own]) + 1 < this.counts.count([network]);
  }

  /** The connections of the largest client in the largest network. Whoever has only one is not singled out. */
  private largest(): Set<Connection> | undefined {
    return this.counts
      .heaviest()
      .map((key) => this.byKey.get(key) as Set<Connection>)
      .findLast(({ size }) => size > 1);
  }
}
