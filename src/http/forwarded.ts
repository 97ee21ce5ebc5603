import { isUnixPeer, UNIX_PEER } from '../policy/addresses.js';
import { canonicalAddress, withoutPort } from './address.js';
import type { AddressSet } from './address-table.js';
import type { Incoming } from './incoming.js';

/** The `for` of one element of a `Forwarded` header (RFC 7239), without its quotes or a masked port. */
function forwardedFor(element: string): string {
  return /(?:^|;)\s*for="?([^";]*)/i.exec(element)?.[1]?.replace(/:_[\w.-]*$/, '') ?? '';
}

function addressIn(entry: string, header: string): string | undefined {
  // CloudFront always adds the port, and no brackets, so `2001:db8::1:443` is not the address that it seems.
  if (header === 'cloudfront-viewer-address') return canonicalAddress(withoutPort(entry));
  const text = header === 'forwarded' ? forwardedFor(entry).trim() : entry;
  return isUnixPeer(text) ? UNIX_PEER : canonicalAddress(text);
}

/**
 * The client's address: the peer's or, behind trusted proxies, the rightmost entry of `header` that is not one of
 * them. Whatever stands left of that is the client's own claim, so an unreadable entry ends the search too.
 */
export function clientAddress(request: Incoming, trusted: AddressSet, header: string): string | undefined {
  let address = request.peer;
  if (!trusted.has(address)) return address;
  const entries = request.header(header)?.split(',') ?? [];
  for (let entry = entries.pop(); entry !== undefined; entry = entries.pop()) {
    const next = addressIn(entry.trim(), header);
    if (next === undefined) break;
    address = next;
    if (!trusted.has(address)) break;
  }
  return address;
}

/** Any of these shows that a request has come through a proxy. */
export const FORWARDING_HEADERS = [
  'x-forwarded-for',
  'forwarded',
  'x-real-ip',
  'cf-connecting-ip',
  'cloudfront-viewer-address',
];
