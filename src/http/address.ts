import { isIPv4, isIPv6, Server } from 'node:net';
import ipaddr from 'ipaddr.js';
import { isUnixPeer, UNIX_PEER } from '../policy/addresses.js';
import type { Incoming } from './incoming.js';

const MAPPED = '::ffff:';
const DOT = '.'.charCodeAt(0);
const ZERO = '0'.charCodeAt(0);

export function withoutPort(text: string): string {
  return text.replace(/:\d{1,5}$/, '');
}

/**
 * One spelling for each address, without a port, brackets, a zone or the prefix of a mapped IPv4 address.
 * Undefined for what is not an address.
 */
export function canonicalAddress(text: string): string | undefined {
  if (isIPv4(text)) return text;
  // This is how a server that listens on `::` sees every IPv4 peer, so it is worth a short cut.
  if (text.startsWith(MAPPED) && isIPv4(text.slice(MAPPED.length))) return text.slice(MAPPED.length);
  // Without brackets, a last group that can be part of an IPv6 address is taken to be one.
  const host = isIPv6(text) ? text : withoutPort(text).replace(/^\[(.*)\]$/, '$1');
  if (isIPv4(host)) return host;
  const bare = host.replace(/%.*/, '');
  return isIPv6(bare) ? ipaddr.process(bare).toString() : undefined;
}

/** The canonical address of a connection's other end, or `unix` on a Unix socket. Undefined if it cannot be told. */
export function peerAddress(
  socket: { remoteAddress?: string | undefined; server?: unknown } | null | undefined,
): string | undefined {
  const address = socket?.remoteAddress;
  if (address) return canonicalAddress(address);
  // A TCP socket that was reset has no remote address either, so only its server can say which kind it is.
  const server = socket?.server;
  if (!(server instanceof Server)) return undefined;
  const bound = server.address();
  // A Unix socket that was inherited as a file descriptor, as from systemd, has no path.
  return typeof bound === 'string' || (bound === null && server.listening) ? UNIX_PEER : undefined;
}

/** A canonical address's network, as `2001:db8::/64`, or the address itself if all of it counts. */
export function networkOf(address: string, ipv4Prefix: number, ipv6Prefix: number): string {
  const isV6 = address.includes(':');
  const bits = isV6 ? ipv6Prefix : ipv4Prefix;
  if (bits === (isV6 ? 128 : 32) || address === UNIX_PEER) return address;
  if (isV6) return `${ipv6Network(address, bits)}/${bits}`;
  const first = bits === 0 ? 0 : ipv4Number(address) & (-1 << (32 - bits));
  return `${first >>> 24}.${(first >>> 16) & 255}.${(first >>> 8) & 255}.${first & 255}/${bits}`;
}

function ipv6Network(address: string, bits: number): string {
  const parts = ipv6Parts(address).map((part, index) => {
    const dropped = Math.min(16, Math.max(0, 16 * (index + 1) - bits));
    return (part >> dropped) << dropped;
  });
  if (bits > 64) return new ipaddr.IPv6(parts).toRFC5952String();
  // Half of it is zeros, so those at the end are the longest run.
  const last = parts.findLastIndex((part) => part !== 0);
  let text = '';
  for (let at = 0; at <= last; at++) text += `${parts[at]?.toString(16)}:`;
  return `${text || ':'}:`;
}

/** The eight 16-bit parts of a canonical address. ipaddr.js would check it again, which a swarm would pay for with each request. */
export function ipv6Parts(address: string): number[] {
  const texts = address.split(':');
  const gap = texts.indexOf('');
  const parts = [0, 0, 0, 0, 0, 0, 0, 0];
  for (const [at, text] of texts.entries())
    if (text !== '') parts[at > gap ? at + 8 - texts.length : at] = Number.parseInt(text, 16);
  return parts;
}

/** Reads the digits in place, since this may run several times for every request. */
export function ipv4Number(address: string): number {
  let number = 0;
  let byte = 0;
  for (let index = 0; index < address.length; index++) {
    const code = address.charCodeAt(index);
    if (code === DOT) {
      number = number * 256 + byte;
      byte = 0;
    } else byte = byte * 10 + code - ZERO;
  }
  return number * 256 + byte;
}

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
export function clientAddress(
  request: Incoming,
  trusted: { has(address: string | undefined): boolean },
  header: string,
): string | undefined {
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
