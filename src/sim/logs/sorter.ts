import { SECOND } from '../../policy/units.js';
import { Heap, type Ranked } from '../../util/heap.js';
import type { Random } from '../random.js';
import type { Entry } from './entry.js';
import type { Fields } from './fields.js';

/** How many requests are held as they are. So few are still young when they are packed, and cheap to collect. */
const MOST_LOOSE = 3000;

/** Entries by dictionary coding, outside the heap. Each distinct field, a name with its value, has a code. */
interface Block {
  /** As JSON: the names, then for each code the place of its name among them, and then for each code its value. */
  dictionary: Uint8Array;
  /** For each entry, the codes of its fields and then `END`. */
  codes: Uint16Array | Uint32Array;
}

/** These codes stand for no field. `HEADERS` is followed by the headers' fields, and their own `END`. */
const [END, HEADERS] = [0, 1];
const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

function pack(entries: Entry[]): Block {
  const names = new Map<string, { place: number; codes: Map<unknown, number> }>();
  const places = [END, HEADERS];
  const values: unknown[] = [END, HEADERS];
  const codes: number[] = [];
  const codeOf = (name: string, value: unknown): number => {
    let known = names.get(name);
    if (known === undefined) {
      known = { place: names.size, codes: new Map() };
      names.set(name, known);
    }
    const code = known.codes.get(value);
    if (code !== undefined) return code;
    known.codes.set(value, values.length);
    places.push(known.place);
    return values.push(value) - 1;
  };
  const addFields = (fields: Fields): void => {
    for (const name in fields) {
      const value = fields[name];
      if (name === 'headers' && typeof value === 'object') {
        codes.push(HEADERS);
        addFields(value as Fields);
      } else if (value !== undefined) codes.push(codeOf(name, value));
    }
    codes.push(END);
  };
  for (const entry of entries) addFields(entry as Entry & Fields);
  return {
    dictionary: encoder.encode(JSON.stringify([[...names.keys()], places, values])),
    codes: new (values.length > 0xffff ? Uint32Array : Uint16Array)(codes),
  };
}

function unpack({ dictionary, codes }: Block): Entry[] {
  const [names, places, values]: [string[], number[], unknown[]] = JSON.parse(decoder.decode(dictionary));
  let at = 0;
  const nextFields = (): Fields => {
    const fields: Fields = {};
    for (let code = codes[at++] as number; code !== END; code = codes[at++] as number) {
      if (code === HEADERS) fields.headers = nextFields();
      else fields[names[places[code] as number] as string] = values[code];
    }
    return fields;
  };
  const entries: Entry[] = [];
  while (at < codes.length) entries.push(nextFields() as Entry & Fields);
  return entries;
}

/** The requests of one second, whose start is its `rank`. */
interface Second extends Ranked {
  packed: Block[];
  loose: Entry[];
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
 * requests, so they are held packed. That also copies their strings, each of which would otherwise
 * keep alive the whole chunk of the file that it was cut from.
 */
export class Sorter {
  private readonly seconds = new Map<number, Second>();
  private readonly order = new Heap<Second>();
  /** The seconds that have loose requests, and how many have come since the last were packed. */
  private unpacked: Second[] = [];
  private added = 0;

  constructor(private readonly random: Random) {}

  add(entry: Entry): void {
    const rank = Math.floor(entry.time / SECOND) * SECOND;
    let second = this.seconds.get(rank);
    if (second === undefined) {
      second = { rank, order: 0, heapIndex: -1, packed: [], loose: [] };
      this.seconds.set(rank, second);
      this.order.add(second);
    }
    if (second.loose.push(entry) === 1) this.unpacked.push(second);
    if (++this.added === MOST_LOOSE) this.packAll();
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
      const entries = ([] as Entry[]).concat(...second.packed.map(unpack), second.loose.splice(0));
      spread(entries, this.random);
      yield* entries.sort(byTime);
    }
  }

  private packAll(): void {
    for (const { packed, loose } of this.unpacked) if (loose.length > 0) packed.push(pack(loose.splice(0)));
    this.unpacked = [];
    this.added = 0;
  }
}
