import ipaddr from 'ipaddr.js';
import { expect, it } from 'vitest';
import { canonicalAddress, networkOf } from '../../src/http/address.js';

it("spells an IPv6 network as ipaddr.js does, wherever the address's zeros are", () => {
  for (let zeros = 0; zeros < 256; zeros++) {
    const groups = ['2001', 'db8', 'a', 'f09f', '10', 'abcd', '9', 'fe80'];
    const full = groups.map((group, index) => ((zeros >> index) & 1 ? '0' : group)).join(':');
    for (const bits of [0, 7, 32, 48, 56, 64, 100, 112, 127]) {
      const network = ipaddr.IPv6.networkAddressFromCIDR(`${full}/${bits}`).toRFC5952String();
      expect(networkOf(canonicalAddress(full) as string, 32, bits)).toBe(`${network}/${bits}`);
    }
  }
});
