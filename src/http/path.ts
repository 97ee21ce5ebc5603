const NEEDS_WORK = /[%A-Z\x80-\uffff]|\/[/.]|.\/$/;
/** What means the same whether it is percent-encoded or not. An encoded slash, `%`, `?` or `#` does not. */
const NEEDLESS = /%(?!2[35f]|3f)([\da-f]{2})/gi;

/**
 * The one spelling of a path that rules compare: lower case, decoded, and without dot segments, doubled slashes
 * or a trailing one. `path` holds a byte in each character, as Node reads it from the wire.
 */
export function normalizePath(path: string): string {
  if (!NEEDS_WORK.test(path)) return path;
  const bytes = path.replace(NEEDLESS, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  const segments: string[] = [];
  for (const segment of Buffer.from(bytes, 'latin1').toString().toLowerCase().split('/')) {
    if (segment === '..') segments.pop();
    else if (segment !== '' && segment !== '.') segments.push(segment);
  }
  return `${path.startsWith('/') ? '/' : ''}${segments.join('/')}`;
}

/**
 * What else a backend may take a path for. WSGI servers decode `%2f`, IIS reads a backslash as a slash, Java's servers
 * drop a `;parameter`, and Express routes `/admin/../a` to what is mounted at `/admin`.
 */
export function otherReadings(path: string): string[] {
  if (!/[\\;]|%(2[ef]|5c|3b)|\.\./i.test(path)) return [];
  const slashed = path.replace(/\\|%2f|%5c/gi, '/');
  const bare = [path, slashed].map((one) => one.replace(/(;|%3b)[^/]*/gi, ''));
  const unresolved = slashed.replace(/(\.|%2e){2}/gi, '__');
  return [slashed, ...bare, unresolved].map(normalizePath);
}

/** A policy's text as it would be read from the wire. */
export function asOnWire(text: string): string {
  return Buffer.from(text).toString('latin1');
}

/** Splits a request target into the host that it names, if it is a whole URL, and the rest. */
export function splitTarget(target: string): { host: string | undefined; rest: string } {
  const url = target.startsWith('/') ? null : /^https?:\/\/(?:[^/?#]*@)?([^/?#]*)\/?(.*)$/is.exec(target);
  return url ? { host: url[1], rest: `/${url[2]}` } : { host: undefined, rest: target };
}
