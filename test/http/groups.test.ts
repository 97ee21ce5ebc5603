import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { describe, expect, it } from 'vitest';
import { canonicalAddress, networkOf } from '../../src/http/address.js';
import { judgeBy } from '../support/rules.js';

describe("a request's groups", () => {
  it('are none by default', () => expect(judgeBy({})().group).toBeUndefined());

  it('come outermost first, and an absent level is skipped', () => {
    const judge = judgeBy({ client: { group: ['header:X-Org', 'query:team'] } });
    const headers = { 'x-org': 'acme' };
    expect(judge({ headers, url: '/?team=web' }).group).toEqual(['header:x-org=acme', 'query:team=web']);
    expect(judge({ headers }).group).toEqual(['header:x-org=acme']);
    expect(judge({ url: '/?team=acme' }).group).toEqual(['query:team=acme']);
    expect(judge({ headers: { 'x-org': '' } }).group).toBeUndefined();
  });

  it.each([
    ['198.51.100.7', ['198.51.0.0/16', '198.51.100.0/24']],
    ['::ffff:198.51.100.7', ['198.51.0.0/16', '198.51.100.0/24']],
    ['2001:db8:a:b::1', ['2001:db8::/32', '2001:db8:a::/48']],
    ['', undefined],
  ])('are the networks of %j', (peer, group) => {
    const judge = judgeBy({ client: { group: ['network:16/32', 'network'], ipv4Prefix: 8 } });
    expect(judge({ peer }).group).toEqual(group);
  });

  it('go by the address behind a trusted proxy, and by no other forwarded one', () => {
    const judge = judgeBy({ client: { group: 'network', trustProxy: '10.0.0.1' } });
    const headers = { 'x-forwarded-for': '203.0.113.9' };
    expect(judge({ peer: '10.0.0.1', headers }).group).toEqual(['203.0.113.0/24']);
    expect(judge({ peer: '192.0.2.1', headers }).group).toEqual(['192.0.2.0/24']);
  });

  it.each([
    ['header:x-api-key', { 'x-api-key': 'hunter2' }],
    ['header:authorization', { authorization: 'Bearer hunter2' }],
    ['cookie:session', { cookie: 'session=hunter2' }],
    ['header:x-org', { 'x-org': 'hunter2'.repeat(99) }],
  ])('hold a fingerprint of %s, as a key does', (source, headers) => {
    const { client, group } = judgeBy({ client: { key: source, group: source } })({ headers });
    expect(group).toEqual([client]);
    expect(client).toMatch(/=sha256:[\da-f]{16}$/);
  });

  it('are given by the first rule that gives any, where [] is none', () => {
    const judge = judgeBy({
      client: { group: 'header:x-org' },
      rules: [
        { match: { path: '/alone' }, group: [] },
        { match: { newcomer: true }, group: 'network' },
        { match: { path: '/alone' }, group: 'ip' },
      ],
    });
    const headers = { 'x-org': 'acme' };
    expect(judge({ headers }).group).toEqual(['header:x-org=acme']);
    expect(judge({ headers, isNew: true }).group).toEqual(['198.51.100.0/24']);
    expect(judge({ headers, isNew: true, url: '/alone' }).group).toBeUndefined();
  });
});

it('spells a network as ipaddr.js does, which is how keys in Redis are spelled', () => {
  const agrees = (given, bits) => {
    const address = canonicalAddress(given);
    const [family, width] = address.includes(':') ? [ipaddr.IPv6, 128] : [ipaddr.IPv4, 32];
    const cidr = `${address}/${bits % width}`;
    expect(networkOf(address, bits % 32, bits)).toBe(
      `${family.networkAddressFromCIDR(cidr)}/${bits % width}`,
    );
  };
  fc.assert(fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), fc.nat(127), agrees), { seed: 1, numRuns: 2000 });
});
