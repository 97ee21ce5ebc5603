import { type Range, UNIX_PEER } from '../policy/addresses.js';
import { ipv4Number, ipv6Parts } from './address.js';

/** The first and the last addresses of some ranges, as 32-bit words. Each array is sorted on its own. */
interface Bounds {
  firsts: Uint32Array<ArrayBuffer>;
  lasts: Uint32Array<ArrayBuffer>;
}

/** Address ranges in flat arrays: 8 bytes for IPv4 and 32 for IPv6. A thread can hand them over without a copy. */
export interface AddressTable {
  v4: Bounds;
  v6: Bounds;
}

/** One word for IPv4, and four for IPv6. */
function wordsOf(address: string): number[] {
  if (!address.includes(':')) return [ipv4Number(address)];
  const parts = ipv6Parts(address);
  return [0, 2, 4, 6].map((at) => (parts[at] as number) * 0x10000 + (parts[at + 1] as number));
}

function compare(
  a: ArrayLike<number>,
  atA: number,
  b: ArrayLike<number>,
  atB: number,
  width: number,
): number {
  for (let word = 0; word < width; word++) {
    const difference = (a[atA + word] as number) - (b[atB + word] as number);
    if (difference !== 0) return difference;
  }
  return 0;
}

/** A growing list of addresses of `width` words each. */
class Column {
  private words = new Uint32Array(64);
  private length = 0;

  constructor(private readonly width: number) {}

  push(word: number): void {
    if (this.length === this.words.length) {
      const larger = new Uint32Array(this.length * 2);
      larger.set(this.words);
      this.words = larger;
    }
    this.words[this.length++] = word;
  }

  sorted(): Uint32Array<ArrayBuffer> {
    const { words, width, length } = this;
    if (width === 1) return words.slice(0, length).sort();
    const starts = new Uint32Array(length / width).map((_, index) => index * width);
    starts.sort((a, b) => compare(words, a, words, b, width));
    return new Uint32Array(length).map(
      (_, at) => words[(starts[Math.floor(at / width)] as number) + (at % width)] as number,
    );
  }
}

export function tableOf(ranges: Iterable<Range>): AddressTable {
  const v4 = { firsts: new Column(1), lasts: new Column(1) };
  const v6 = { firsts: new Column(4), lasts: new Column(4) };
  for (const { address, bits } of ranges) {
    const words = wordsOf(address);
    const { firsts, lasts } = words.length === 1 ? v4 : v6;
    for (const [index, word] of words.entries()) {
      const fixed = Math.max(bits - 32 * index, 0);
      const free = fixed >= 32 ? 0 : -1 >>> fixed;
      firsts.push(word & ~free);
      lasts.push(word | free);
    }
  }
  return {
    v4: { firsts: v4.firsts.sorted(), lasts: v4.lasts.sorted() },
    v6: { firsts: v6.firsts.sorted(), lasts: v6.lasts.sorted() },
  };
}

/** Of the ranges that begin at or before the address, one holds it unless they all end before it. */
function covers({ firsts, lasts }: Bounds, address: number[]): boolean {
  const width = address.length;
  let begun = 0;
  for (let high = firsts.length / width; begun < high; ) {
    const middle = (begun + high) >> 1;
    if (compare(firsts, middle * width, address, 0, width) <= 0) begun = middle + 1;
    else high = middle;
  }
  return begun > 0 && compare(lasts, (begun - 1) * width, address, 0, width) >= 0;
}

export const isEmpty = ({ v4, v6 }: AddressTable): boolean => v4.firsts.length + v6.firsts.length === 0;

/** Takes a canonical address. One of IPv4 is also looked up as its IPv6 twin, `::ffff:a.b.c.d`. */
export function tableHas({ v4, v6 }: AddressTable, address: string | undefined): boolean {
  if (address === undefined || address === UNIX_PEER) return false;
  const words = wordsOf(address);
  return words.length === 1 ? covers(v4, words) || covers(v6, [0, 0, 0xffff, ...words]) : covers(v6, words);
}

/** The 32 hexadecimal digits of an address, or those that all of a range's addresses begin with. IPv4 has its twin's. */
export function digitsOf(address: string, bits = Infinity): string {
  const words = wordsOf(address);
  const all = words.length === 1 ? [0, 0, 0xffff, ...words] : words;
  const digits = all.map((word) => word.toString(16).padStart(8, '0')).join('');
  return digits.slice(0, 32 - 8 * words.length + bits / 4);
}

/** The ranges that a policy lists, which may include `unix`. */
export class AddressSet {
  private readonly table: AddressTable;
  private readonly hasUnix: boolean;

  constructor(ranges: readonly Range[]) {
    const networks = ranges.filter(({ address }) => address !== UNIX_PEER);
    this.hasUnix = networks.length < ranges.length;
    this.table = tableOf(networks);
  }

  /** Takes a canonical address, or `unix`. */
  has(address: string | undefined): boolean {
    return address === UNIX_PEER ? this.hasUnix : !isEmpty(this.table) && tableHas(this.table, address);
  }
}
