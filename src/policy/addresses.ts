import { isIP, isIPv4, isIPv6 } from 'node:net';
import { pathToFileURL } from 'node:url';

export interface Listen {
  host: string;
  port: number;
}

/** Where a server listens: on a port, or on a Unix socket. */
export type Endpoint = Listen | { path: string };

/** What macOS has room for; Linux has 107. Node cuts a longer path short without a word. */
const MOST_PATH_BYTES = 103;
const SOCKET_FORM = `unix:/path (at most ${MOST_PATH_BYTES} bytes)`;

export const ENDPOINT_FORMS = `an address such as 127.0.0.1:8080, [::1]:8080 or :8080, or ${SOCKET_FORM}`;
export const UPSTREAM_FORMS = `a URL such as http://127.0.0.1:3000, without credentials or a query, or ${SOCKET_FORM}`;

/** Reads `unix:/path`, or `unix:///path` as Docker and Puma write it. */
function parseSocketPath(text: string): string | undefined {
  const path = /^unix:(?:\/\/)?(\/(?!\/)\P{Cc}*[^/\p{Cc}])$/u.exec(text.trim())?.[1];
  return path !== undefined && Buffer.byteLength(path) <= MOST_PATH_BYTES ? path : undefined;
}

export function parseEndpoint(input: unknown): Endpoint | undefined {
  const path = typeof input === 'string' ? parseSocketPath(input) : undefined;
  return path === undefined ? parseListen(input) : { path };
}

/** Reads `host:port`, `[::1]:port`, `:port` (every interface) or a bare port (loopback). */
export function parseListen(input: unknown): Listen | undefined {
  if (typeof input !== 'string' && typeof input !== 'number') return undefined;
  const [, v6, name, port] = /^(?:(?:\[(.+)\]|([\w.-]*)):)?(\d{1,5})$/.exec(`${input}`.trim()) ?? [];
  if (port === undefined || Number(port) > 65535 || (v6 !== undefined && !isIPv6(v6))) return undefined;
  return { host: v6 ?? (name === '' ? '0.0.0.0' : name) ?? '127.0.0.1', port: Number(port) };
}

export function formatListen(listen: Endpoint): string {
  if ('path' in listen) return `unix:${listen.path}`;
  const { host, port } = listen;
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** Where clients find a server that listens here. */
export function urlOf(listen: Endpoint): string {
  return 'path' in listen ? formatListen(listen) : `http://${formatListen(listen)}`;
}

/** Whether a host name or an address can only be this machine. */
export function isLoopback(host: string): boolean {
  const name = host.toLowerCase().replace(/^::ffff:/, '');
  return name === 'localhost' || name === '::1' || (isIPv4(name) && name.startsWith('127.'));
}

/** A Unix socket, or an http or https URL, which may have a base path but nothing that would have to be dropped. */
export function parseUpstream(text: string): URL | undefined {
  const path = parseSocketPath(text);
  if (path !== undefined) return new URL(`unix:${pathToFileURL(path).pathname}`);
  // nginx's spelling of a socket would be read as a host called unix.
  if (text.includes('//unix:/')) return undefined;
  if (!/^\s*https?:\/\//i.test(text) || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  return url.username || url.password || url.search || url.hash ? undefined : url;
}

/** A server as logs and metrics name it. Two URLs with one name are the same server. */
export function nameOfUpstream(url: URL): string {
  return url.href.replace(/\/+$/, '');
}

/** The path of an upstream's Unix socket, if it is one. */
export function socketPathOf({ protocol, pathname }: URL): string | undefined {
  return protocol === 'unix:' ? decodeURIComponent(pathname) : undefined;
}

/** An origin as browsers send it, or `*`. */
export function parseOrigin(text: string): string | undefined {
  if (text === '*') return text;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url?.host || url.host.includes('*')) return undefined;
  const origin = `${url.protocol}//${url.host}`;
  return url.href.replace(/\/$/, '') === origin ? origin : undefined;
}

/** Stands for the address of a peer on a Unix socket, which has none. */
export const UNIX_PEER = 'unix';

/** nginx writes it with a colon, in its settings and in X-Forwarded-For. */
export function isUnixPeer(text: string): boolean {
  return text === UNIX_PEER || text === 'unix:';
}

/** An address, and how many of its leading bits count. In a policy the address may be `unix`. */
export interface Range {
  address: string;
  bits: number;
}

/** Reads an IPv4 or IPv6 address, with or without a prefix length. */
export function parseRange(text: string): Range | undefined {
  const [, address = '', prefix] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text.trim()) ?? [];
  const version = isIP(address);
  const width = version === 4 ? 32 : 128;
  const bits = prefix === undefined ? width : Number(prefix);
  return version !== 0 && bits <= width ? { address, bits } : undefined;
}
