import { isIPv4, isIPv6, Server } from 'node:net';
import ipaddr from 'ipaddr.js';
import { UNIX_PEER } from '../policy/addresses.js';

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
  const parts = ipaddr.IPv6.parse(address).parts.map((part, index) => {
    const dropped = Math.min(16, Math.max(0, 16 * (index + 1) - bits));
    return (part >> dropped) << dropped;
  });
  return new ipaddr.IPv6(parts).toRFC5952String();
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
