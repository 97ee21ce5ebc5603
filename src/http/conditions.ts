import type { Match } from '../policy/schema.js';
import { AddressSet } from './address.js';
import type { AddressFile } from './address-file.js';
import { crawlerKind } from './crawlers.js';
import type { Incoming } from './incoming.js';
import { claimValues, saysYes } from './jwt/claims.js';
import { asOnWire, normalizePath, otherReadings } from './path.js';
import { anyPattern } from './patterns.js';

export type Condition = (request: Incoming) => boolean;

const lower = (text: string): string => text.toLowerCase();

function pathCondition(patterns: readonly string[], denies: boolean): Condition {
  const matches = anyPattern(patterns.map((pattern) => normalizePath(asOnWire(pattern))));
  // A trailing slash is ignored, so `/api/*` matches `/api/` and therefore `/api`.
  const fits = (path: string): boolean => matches(path) || matches(`${path}/`);
  return (request) => fits(request.path) || (denies && otherReadings(request.pathAsSent).some(fits));
}

/**
 * The further test for an exemption. The backend may read a path otherwise than the rules do, so the path must
 * also match letter for letter, and hide no `..` behind an encoded slash.
 */
export function plainPathCondition({ path: patterns }: Match): Condition {
  if (patterns === undefined) return () => true;
  const matches = anyPattern(patterns);
  return (request) => matches(request.pathAsSent) && hasNoDotSegments(request);
}

export function hasNoDotSegments({ pathAsSent }: Incoming): boolean {
  return !/(\.|%2e){2}/i.test(pathAsSent);
}

/** A field that is given several times matches if any of its values does, since backends differ on which counts. */
function fieldConditions(
  fields: Match['header'] = {},
  readerOf: (name: string) => (request: Incoming) => readonly string[],
  { spell = (pattern: string): string => pattern, counts = (_value: string): boolean => true } = {},
): Condition[] {
  return Object.entries(fields).map(([name, wanted]) => {
    const read = readerOf(name);
    const matches = anyPattern(wanted.filter((value) => typeof value === 'string').map(spell));
    const [present, absent] = [wanted.includes(true), wanted.includes(false)];
    return (request) => {
      const values = read(request);
      return (values.some(counts) ? present : absent) || values.some(matches);
    };
  });
}

function headerReader(given: string): (request: Incoming) => readonly string[] {
  const name = lower(given);
  return (request) => {
    const value = request.header(name);
    return value === undefined ? [] : [value];
  };
}

function methodCondition(methods: readonly string[], denies: boolean): Condition {
  const known = new Set(methods.map((method) => method.toUpperCase()));
  // Servers answer a HEAD by running the handler of the GET.
  if (denies && known.has('GET')) known.add('HEAD');
  return ({ method }) => known.has(method.toUpperCase());
}

function hostCondition(patterns: readonly string[]): Condition {
  const matches = anyPattern(patterns.map((pattern) => lower(pattern).replace(/\.$/, '')));
  return ({ host }) => matches(host);
}

function userAgentCondition(given: readonly string[]): Condition {
  const parts = given.map((part) => lower(asOnWire(part)));
  return (request) => {
    const userAgent = lower(request.header('user-agent') ?? '');
    return parts.some((part) => userAgent.includes(part));
  };
}

function crawlerCondition(kinds: readonly (string | undefined)[]): Condition {
  return (request) => kinds.includes(crawlerKind(request.header('user-agent')));
}

function addressCondition(entries: NonNullable<Match['ip']>, open: (file: string) => AddressFile): Condition {
  const listed = new AddressSet(entries.filter((entry) => 'address' in entry));
  const files = entries.filter((entry) => 'file' in entry).map(({ file }) => open(file));
  return ({ address }) => listed.has(address) || files.some((file) => file.has(address));
}

/** The tests of a match that look at the request alone, cheapest first. One that `denies` takes in whatever a backend may treat alike. */
export function conditionsOf(match: Match, open: (file: string) => AddressFile, denies = false): Condition[] {
  const { method, path, host, userAgent, ip, crawler, pass, verified } = match;
  return [
    pass === undefined ? undefined : (request: Incoming) => pass === (request.pass !== undefined),
    verified === undefined ? undefined : ({ token }: Incoming) => verified === (token?.claims !== undefined),
    method && methodCondition(method, denies),
    path && pathCondition(path, denies),
    host && hostCondition(host),
    ...fieldConditions(match.header, headerReader, { spell: asOnWire }),
    ...fieldConditions(match.query, (name) => (request) => request.query(name)),
    ...fieldConditions(match.cookie, (name) => (request) => request.cookie(name)),
    ...fieldConditions(match.claim, (name) => (request) => claimValues(request.token?.claims, name), {
      counts: saysYes,
    }),
    userAgent && userAgentCondition(userAgent),
    ip && addressCondition(ip, open),
    crawler && crawlerCondition(crawler),
  ].filter((condition) => condition !== undefined);
}
