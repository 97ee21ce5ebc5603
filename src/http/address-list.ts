import { parseRange, type Range } from '../policy/addresses.js';
import { PolicyError, type Problem, show } from '../policy/problems.js';
import { fileError, readText } from '../policy/read-text.js';

const MAX_MEGABYTES = 50;
const MOST_ENTRIES = 5_000_000;
const MOST_PROBLEMS = 10;
const PUBLISHED_SHAPE =
  '{ "prefixes": [{ "ipv4Prefix": "192.0.2.0/24" }, { "ipv6Prefix": "2001:db8::/32" }] }';

/** What should be an address or a range, and what to put after the file's name to say where it stands. */
type Entry = [value: unknown, where: string];

/** An entry on each line. `#` and `;` begin comments. */
function* linesIn(text: string): Generator<Entry> {
  let line = 0;
  for (const [, content = ''] of text.matchAll(/([^#;\n]*)[^\n]*\n?/g)) {
    line++;
    const entry = content.trim();
    if (entry !== '') yield [entry, `:${line}`];
  }
}

/** The JSON in which Google, Bing and OpenAI publish their crawlers' ranges. Other members are ignored. */
function* prefixesIn(text: string, file: string): Generator<Entry> {
  let prefixes: unknown;
  try {
    ({ prefixes } = JSON.parse(text));
  } catch {
    throw fileError(file, 'this is not valid JSON; if it was cut short, download it again');
  }
  if (!Array.isArray(prefixes)) throw fileError(file, `expected JSON such as ${PUBLISHED_SHAPE}`);
  for (const [index, item] of prefixes.entries()) {
    const names = ['ipv4Prefix', 'ipv6Prefix'].filter((name) => item?.[name]);
    if (names.length === 0)
      throw fileError(`${file}: prefixes[${index}]`, 'expected a member ipv4Prefix or ipv6Prefix');
    for (const name of names) yield [item[name], `: prefixes[${index}].${name}`];
  }
}

/** The entries of an address file, which is JSON if it begins with a brace. */
export function* rangesIn(file: string): Generator<Range> {
  const text = readText(file, MAX_MEGABYTES);
  const problems: Problem[] = [];
  let entries = 0;
  for (const [value, where] of text.trimStart().startsWith('{') ? prefixesIn(text, file) : linesIn(text)) {
    if (++entries > MOST_ENTRIES)
      throw fileError(file, 'the file has more than 5 million entries; merge addresses into ranges');
    const range = typeof value === 'string' ? parseRange(value.trim()) : undefined;
    if (range !== undefined) yield range;
    else {
      const message = `expected one address or range such as 10.0.0.0/8, got ${show(value)}`;
      if (problems.push({ path: [], place: file + where, message }) === MOST_PROBLEMS) break;
    }
  }
  if (problems.length > 0) throw new PolicyError(problems);
}
