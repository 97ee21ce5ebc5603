import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { expect, it } from 'vitest';
import { canonicalAddress } from '../../src/http/address.js';
import { AddressSet } from '../../src/http/address-table.js';
import { parseRange } from '../../src/policy/addresses.js';

/** Few values for each part, so that ranges nest, touch and repeat. */
const parts = (length, ...values) =>
  fc.array(fc.constantFrom(...values), { minLength: length, maxLength: length });
const v4 = parts(4, 0, 127, 128, 255).map((bytes) => bytes.join('.'));
const v6 = parts(8, '0', '0', '8000', 'ffff').map((words) => words.join(':'));
const withBits = (addresses, max) => fc.tuple(addresses, fc.nat(max)).map((pair) => pair.join('/'));
const ranges = fc.array(fc.oneof(v4, v6, withBits(v4, 32), withBits(v6, 128)));

it('holds an address exactly if one of its ranges does', () => {
  const asV6 = (address) => ipaddr.IPv6.parse(address.includes(':') ? address : `::ffff:${address}`);
  const agree = (written, others) => {
    const parsed = written.map(parseRange);
    const set = new AddressSet(parsed);
    for (const address of [...written.map((range) => range.split('/')[0]), ...others].map(canonicalAddress)) {
      const holds = (range) =>
        asV6(address).match(asV6(range.address), range.bits + (range.address.includes(':') ? 0 : 96));
      expect(set.has(address), address).toBe(parsed.some(holds));
    }
  };
  fc.assert(fc.property(ranges, fc.array(fc.oneof(v4, v6)), agree), { seed: 1, numRuns: 500 });
});
