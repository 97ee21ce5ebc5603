import { z } from 'zod';
import { limitsSchema } from './limits-schema.js';
import { meteringKeys } from './metering-schema.js';
import { printable } from './problems.js';
import { isUnixPeer, parseRange, type Range, UNIX_PEER } from './ranges.js';
import {
  choice,
  list,
  Mistake,
  named,
  parsed,
  section,
  text,
  type Value,
  type Values,
  value,
} from './values.js';

const TOKEN = "[\\w!#$%&'*.^`|~-]+";
const NAME = new RegExp(`^${TOKEN}$`);
const SOURCE = `(ip|(header|cookie):${TOKEN}|query:[^+\\s=&]+|claim:[^+\\s=]+)`;
const SOURCES = new RegExp(`^${SOURCE}(\\+${SOURCE})*$`);
const NAMES_NETWORK = /(^|\+)network($|[:/+])/;

export const isCost = (n: number): boolean => n >= 0 && n <= Number.MAX_SAFE_INTEGER;

export const className = parsed('a class name without control characters', (name) =>
  /^(?!__proto__$).{1,100}$/u.test(name) && printable(name) === name ? name : undefined,
);
export const range = parsed<Range>('an address or a range such as 10.0.0.0/8, or unix', (given) =>
  isUnixPeer(given) ? { address: UNIX_PEER, bits: 0 } : parseRange(given),
);
export const headerName = parsed('a header name', (name) =>
  NAME.test(name) ? name.toLowerCase() : undefined,
);

const unspaced = (source: string): string => source.replace(/\s*([+:])\s*/g, '$1');

export const keySources = list(
  parsed('ip, header:NAME, cookie:NAME, query:NAME or claim:NAME, or several joined by +', (given) => {
    const source = unspaced(given);
    if (SOURCES.test(source)) return source;
    if (!NAMES_NETWORK.test(source)) return undefined;
    return new Mistake(
      'network belongs under group. To count a whole network as one client, use ip and set client.ipv4Prefix and client.ipv6Prefix',
    );
  }),
  1,
);

export const MOST_GROUP_LEVELS = 4;

/** The prefix lengths that a level such as `network` or `network:16/32` stands for. Undefined for any other text. */
export function networkPrefixes(level: string): [ipv4: number, ipv6: number] | undefined {
  const found = /^network(?::(\d+)\/(\d+))?$/.exec(level);
  if (found === null) return undefined;
  const [ipv4, ipv6] = [Number(found[1] ?? 24), Number(found[2] ?? 48)];
  return ipv4 <= 32 && ipv6 <= 128 ? [ipv4, ipv6] : undefined;
}

export const groupLevels = list(
  parsed('network, ip, header:NAME, cookie:NAME, query:NAME or claim:NAME', (given) => {
    const level = unspaced(given);
    if (SOURCES.test(level) || networkPrefixes(level)) return level;
    if (!NAMES_NETWORK.test(level)) return undefined;
    return new Mistake(
      level.includes('+')
        ? 'network cannot be joined by +, so make it a level of its own'
        : 'give an IPv4 prefix of at most 32 and an IPv6 prefix of at most 128, as in network:16/32',
    );
  }),
  0,
  { maxItems: MOST_GROUP_LEVELS },
);

/** Text, which YAML takes for a number if it looks like one. A number that has lost digits is refused. */
function readText(input: unknown): string | undefined {
  if (typeof input === 'number') return Math.abs(input) <= Number.MAX_SAFE_INTEGER ? `${input}` : undefined;
  return typeof input === 'string' ? input : undefined;
}

export const clientName: Value<string | number, string> = value(
  'a name or a key, in quotes if it is a long number',
  (input) => readText(input) || undefined,
  { type: ['string', 'number'] },
);

const fieldValues = list(
  value<string | number | boolean, string | boolean>(
    'text (* stands for any characters), true for present or false for absent',
    (input) => (typeof input === 'boolean' ? input : readText(input)),
    { type: ['string', 'number', 'boolean'] },
  ),
  1,
);

/** What a rule and an application's route can both give. */
export function routeSchema(values: Values) {
  return section({
    class: className.optional(),
    cost: values.number('a number of at least 0', isCost).optional(),
    limits: limitsSchema(values),
  });
}

export type RoutePolicy = z.input<ReturnType<typeof routeSchema>>;

export function rulesSchema(values: Values) {
  const conditions = {
    path: list(text('a path that starts with / or *; match a query under query', /^[/*][^?#]*$/), 1),
    method: list(text('a method such as GET', NAME), 1),
    host: list(text('a host name without a port or a path', /^([^\s:/]+|\[[\da-f:.]+\])$/i), 1),
    header: named(text('a header name', NAME), fieldValues),
    query: named(text('a name'), fieldValues),
    cookie: named(text('a cookie name', NAME), fieldValues),
    userAgent: list(text('part of a User-Agent'), 1),
    crawler: list(choice('ai', 'search', 'misc'), 1),
    ip: list(z.union([range, section({ file: text('the path of a file of addresses') })]), 1),
    client: list(clientName, 1),
    newcomer: values.flag,
    regular: values.flag,
    pass: values.flag,
    claim: named(text("a claim's name"), fieldValues),
    verified: values.flag,
  };
  const match = section({ ...conditions, not: list(section(conditions).partial(), 1) }).partial();

  const status = values.number('401 or 403', (n) => n === 401 || n === 403);
  const deny = z.union([
    value<401 | 403 | false, { status: number; message?: string | undefined } | false>(
      '401, 403, { status, message } or false',
      (input) => {
        const given = status.safeParse(input).data;
        if (given !== undefined) return { status: given };
        return values.flag.safeParse(input).data === false ? false : undefined;
      },
      { enum: [401, 403, '401', '403', false, 'false'] },
    ),
    section({ status: status.default(403), message: text('what the client is told').optional() }),
  ]);

  const rule = section({
    match: match.prefault({}),
    ...routeSchema(values).shape,
    key: keySources.optional(),
    client: clientName.optional(),
    group: groupLevels.optional(),
    ...meteringKeys(values),
    holdStreams: values.flag.optional(),
    exempt: values.flag.optional(),
    deny: deny.optional(),
  });
  return list(rule).default([]);
}
