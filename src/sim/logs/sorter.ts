import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { SECOND } from '../../policy/units.js';
import { Heap, type Ranked } from '../../util/heap.js';
import type { Random } from '../random.js';
import type { Entry } from './entry.js';

/** How many characters are held before they are compressed. */
const MOST_LOOSE = 2 ** 21;

/** The requests of one second, whose start is its `rank`. */
interface Second extends Ranked {
  packed: Uint8Array[];
  loose: string[];
}

const byTime = (a: Entry, b: Entry): number => a.time - b.time;

/**
 * Spaces each client's requests evenly over their second, from a random start. The clients draw in the order of
 * their names, so that the result does not depend on how their lines were interleaved or split into files.
 */
function spread(entries: Entry[], random: Random): void {
  const clients = new Map<string, Entry[]>();
  for (const entry of entries) {
    if (!entry.coarse) continue;
    const client = entry.key ?? entry.address ?? '';
    if (!clients.get(client)?.push(entry)) clients.set(client, [entry]);
  }
  for (const client of [...clients.keys()].sort()) {
    const own = clients.get(client) as Entry[];
    const phase = random();
    for (const [index, entry] of own.entries()) entry.time += (SECOND * (index + phase)) / own.length;
  }
}

/**
 * Holds requests until it is certain that no earlier one will come. Five minutes of a busy site are a million
 * requests, so they are held as compressed JSON. That also copies their strings, each of which would otherwise
 * keep alive the whole chunk of the file that it was cut from.
 */
export class Sorter {
  private readonly seconds = new Map<number, Second>();
  private readonly order = new Heap<Second>();
  private looseLength = 0;

  constructor(private readonly random: Random) {}

  add(entry: Entry): void {
    const rank = Math.floor(entry.time / SECOND) * SECOND;
    let second = this.seconds.get(rank);
    if (second === undefined) {
      second = { rank, order: 0, heapIndex: -1, packed: [], loose: [] };
      this.seconds.set(rank, second);
      this.order.add(second);
    }
    const json = JSON.stringify(entry);
    second.loose.push(json);
    this.looseLength += json.length;
    if (this.looseLength > MOST_LOOSE) this.pack();
  }

  /** Gives up, in order, the requests of every second that has ended by `horizon`. */
  *takeUpTo(horizon: number): Generator<Entry> {
    for (
      let second = this.order.first;
      second && second.rank + SECOND <= horizon;
      second = this.order.first
    ) {
      this.order.remove(second);
      this.seconds.delete(second.rank);
      for (const json of second.loose) this.looseLength -= json.length;
      const parts = [...second.packed.map((block) => inflateRawSync(block).toString()), ...second.loose];
      const entries: Entry[] = JSON.parse(`[${parts.join()}]`);
      spread(entries, this.random);
      yield* entries.sort(byTime);
    }
  }

  private pack(): void {
    for (const second of this.seconds.values()) {
      if (second.loose.length === 0) continue;
      // The copy lets go of zlib's larger buffer.
      second.packed.push(new Uint8Array(deflateRawSync(second.loose.join(), { level: 1 })));
      second.loose = [];
    }
    this.looseLength = 0;
  }
}
