import { z } from 'zod';
import { limitsSchema } from './limits-schema.js';
import { parseRange } from './ranges.js';
import { choice, list, named, parsed, section, text, type Value, type Values, value } from './values.js';

const TOKEN = "[\\w!#$%&'*.^`|~-]+";
const NAME = new RegExp(`^${TOKEN}$`);
const SOURCE = `(ip|(header|cookie):${TOKEN}|query:[^+\\s=&]+)`;
const SOURCES = new RegExp(`^${SOURCE}(\\+${SOURCE})*$`);

export const isCost = (n: number): boolean => n >= 0 && n <= Number.MAX_SAFE_INTEGER;

export const className = text('a class name without control characters', /^(?!__proto__$)\P{C}{1,100}$/u);
export const range = parsed('an address or a range such as 10.0.0.0/8', parseRange);
export const headerName = parsed('a header name', (name) =>
  NAME.test(name) ? name.toLowerCase() : undefined,
);
export const keySources = list(
  parsed('ip, header:NAME, cookie:NAME or query:NAME, or several joined by +', (given) => {
    const source = given.replace(/\s*([+:])\s*/g, '$1');
    return SOURCES.test(source) ? source : undefined;
  }),
  1,
);

export const MOST_GROUP_LEVELS = 4;
export const groupLevels = list(
  parsed('ip, network, header:NAME, cookie:NAME or query:NAME', (given) =>
    SOURCES.test(given) || /^network(:\d+\/\d+)?$/.test(given) ? given : undefined,
  ),
);

/** Text, which YAML takes for a number if it looks like one. A number that has lost digits is refused. */
function readText(input: unknown): string | undefined {
  if (typeof input === 'number') return Math.abs(input) <= Number.MAX_SAFE_INTEGER ? `${input}` : undefined;
  return typeof input === 'string' ? input : undefined;
}

const clientName: Value<string | number, string> = value(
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
  const match = section({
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
  }).partial();

  const rule = section({
    match: match.prefault({}),
    ...routeSchema(values).shape,
    key: keySources.optional(),
    client: clientName.optional(),
    group: groupLevels.optional(),
    holdStreams: values.flag.optional(),
    exempt: values.flag.optional(),
  });
  return list(rule).default([]);
}
