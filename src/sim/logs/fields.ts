import { canonicalAddress } from '../../http/address.js';
import { UNIX_PEER } from '../../policy/addresses.js';
import { show } from '../../policy/problems.js';

import { isCost } from '../../policy/rules-schema.js';

import { type Entry, type Skip, unreadable } from './entry.js';

/** A field in double quotes, which may hold escaped ones. The group is its content. */
export const QUOTED = String.raw`"([^"\\]*(?:\\.[^"\\]*)*)"`;
export const NOT_HTTP: Skip = { kind: 'other', cause: 'what the client sent was not HTTP' };

const REQUEST_LINE = /^([A-Z][A-Z_-]*) (\S+)(?: HTTP\/[\d.]+)?$/;
const ABSOLUTE_URL = /^(?:https?|wss?):\/\/([^/?]*)\/?(.*)/;
/** How nginx and Caddy write the peer of a Unix socket. */
const UNIX_NAMES = ['unix:', '@'];

/** Text as a pattern that matches only itself. */
export const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/** Logs write a dash for a value that is missing. */
export const present = (text: string | undefined): string | undefined =>
  text === '-' || text === '' ? undefined : text;

/** Undefined for a dash, and for the -1 of a step that was never reached. */
export const measured = (text: string | undefined, unit = 1): number | undefined =>
  /^\d{1,15}(\.\d+)?$/.test(text ?? '') ? Number(text) * unit : undefined;

/** Undoes the escapes of nginx and Apache. A byte becomes one character, as in Node's own headers. */
export function unescaped(text: string | undefined): string | undefined {
  if (!text?.includes('\\')) return present(text);
  return text.replace(
    /\\(?:(?:x|u00)([\da-f]{2})|(["\\]))/gi,
    (_, hex: string, char: string | undefined) => char ?? String.fromCharCode(Number.parseInt(hex, 16)),
  );
}

/** Splits `GET /path HTTP/1.1`. Load balancers log the whole URL, which gives the host too. */
export function requestLine(text: string): { method: string; target: string; host?: string } | Skip {
  const [, method, target] = REQUEST_LINE.exec(text) ?? [];
  if (method === undefined || target === undefined) return NOT_HTTP;
  if (target[0] === '/') return { method, target };
  const [, host, path] = ABSOLUTE_URL.exec(target) ?? [];
  return host === undefined ? { method, target } : { method, target: `/${path}`, host };
}

/** The address in a client field, or the last one if the field is a list. */
export function lastAddress(field: string): string | undefined {
  const last = (field.includes(',') ? field.slice(field.lastIndexOf(',') + 1) : field).trim();
  return canonicalAddress(last) ?? (UNIX_NAMES.includes(last) ? UNIX_PEER : undefined);
}

/**
 * Gives `entry` its client, which must be an address: a field taken by mistake would make all clients one.
 * Of a list, the last is the peer and the others become X-Forwarded-For, so that `trustProxy` picks the client.
 */
export function withClient(field: string | undefined, entry: Entry): Entry | Skip {
  if (field === undefined) return unreadable('it has no client address');
  entry.address = lastAddress(field);
  if (entry.address === undefined)
    return unreadable(`the client ${show(field)} is not an address; describe the line with --format`);
  if (field.indexOf(',') > 0) {
    entry.headers = { ...entry.headers, 'x-forwarded-for': field.slice(0, field.lastIndexOf(',')) };
    entry.listsProxies = true;
  }
  return entry;
}

/** A line of JSON, or an object in one. */
export type Fields = Record<string, unknown>;

export const fieldsOf = (value: unknown): Fields =>
  typeof value === 'object' && value !== null ? (value as Fields) : {};
export const text = (value: unknown): string | undefined =>
  typeof value === 'string' && value ? value : undefined;
/** A log shipper may have made text of a number. */
export const numbered = (value: unknown): unknown =>
  /^\d+(\.\d+)?$/.test(text(value) ?? '') ? Number(value) : value;
export const amount = (given: unknown, unit = 1): number | undefined => {
  const value = numbered(given);
  return typeof value === 'number' && isCost(value) ? value * unit : undefined;
};
