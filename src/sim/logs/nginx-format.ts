import { show } from '../../policy/problems.js';
import { type Entry, type Skip, unreadable } from './entry.js';
import { literal, NOT_HTTP, unescaped } from './fields.js';
import { ADDRESS_VARIABLES, entryOf, TIME_VARIABLES, type Variables } from './nginx.js';

const VARIABLE = /\$(?:\{(\w+)\}|(\w+))/;
/** The whole directive, or just its quoted strings, as they stand in nginx.conf. */
const DIRECTIVE = /^(?:log_format\s+\S+\s+(?:escape=\w+\s+)?(?=["'])|(?='))(.*?);?$/s;
const STRING = /(["'])((?:\\.|(?!\1)[^\\])*)\1/gs;
const ESCAPES: Record<string, string> = { t: '\t', n: '\n', r: '\r' };

/** A value runs to the text that follows it, but does not end inside an escape or a list such as `a, b : c`. */
const ANY_VALUE = String.raw`(?:\\.|[^\\])*?(?!(?<=,| :) | : )`;
/** Values that may hold the text that follows them, or that end by themselves. */
const SHAPES = new Map([
  ['time_local', String.raw`\S+ [+-]\d{4}`],
  ['time_iso8601', String.raw`[\d-]+T[\d:]+[+-]\d\d:\d\d`],
  ['request', String.raw`[A-Z]+ \S+ HTTP/[\d.]+`],
  ['remote_addr', String.raw`[\da-f:.]+`],
  ['host', String.raw`[\w.-]*`],
  ['http_host', String.raw`[\w.:-]*`],
]);

const NUMBERS = ['status', 'body_bytes_sent', 'bytes_sent', 'request_time', 'upstream_response_time'];

/** The format as nginx sees it once it has read its configuration. */
function templateOf(given: string): string {
  const strings = DIRECTIVE.exec(given.trim())?.[1];
  const text =
    strings === undefined ? given : [...strings.matchAll(STRING)].map(([, , part]) => part).join('');
  return text.replace(/\\([tnr"'\\])/g, (_, char: string) => ESCAPES[char] ?? char).trim();
}

/** Reads the lines that an nginx `log_format` describes. */
export class NginxFormat {
  private readonly opening: string;
  /** Each pattern takes one value and the text after it. None is tried twice, so a wrong line fails quickly. */
  private readonly fields: { name: string; pattern: RegExp }[] = [];

  /** Throws if lines of this format could not be replayed. */
  constructor(format: string) {
    const [opening = '', ...parts] = templateOf(format).split(VARIABLE);
    this.opening = opening;
    while (parts.length > 0) {
      const [braced, bare, after = ''] = parts.splice(0, 3);
      const name = braced ?? bare ?? '';
      const isLast = parts.length === 0;
      const shape = SHAPES.get(name);
      if (after === '' && !isLast && shape === undefined)
        throw new Error(`Nothing parts $${name} from the next variable. Write one variable for both.`);
      const value = shape === undefined ? ANY_VALUE : `${shape}|${ANY_VALUE}`;
      this.fields.push({
        name,
        pattern: new RegExp(`(${value})${literal(after)}${isLast ? '$' : ''}`, 'ys'),
      });
    }
    if (!this.has(TIME_VARIABLES)) throw new Error('It needs a time: $time_local, $time_iso8601 or $msec.');
    if (!this.has([...ADDRESS_VARIABLES, 'client']))
      throw new Error(
        'It needs a client: $remote_addr, $http_x_forwarded_for, or $client for one that is not an address.',
      );
  }

  parse(line: string): Entry | Skip {
    if (!line.startsWith(this.opening)) return unreadable('it does not begin as --format does');
    const variables: Variables = new Map();
    let at = this.opening.length;
    for (const { name, pattern } of this.fields) {
      pattern.lastIndex = at;
      const match = pattern.exec(line);
      if (match === null) return unreadable(`it does not fit --format at $${name}, from column ${at + 1}`);
      at = pattern.lastIndex;
      const value = unescaped(match[1]);
      if (value !== undefined) variables.set(name, value);
      else if (name === 'request' || name === 'request_method') return NOT_HTTP;
      // A number that is something else shows that the fields have slipped.
      if (value !== undefined && NUMBERS.includes(name) && !/^[-\d.,: ]+$/.test(value))
        return unreadable(`it does not fit --format: $${name} is ${show(value)}`);
    }
    return entryOf(variables);
  }

  private has(names: string[]): boolean {
    return this.fields.some(({ name }) => names.includes(name));
  }
}
