const [QUOTE, BACKSLASH, COMMA, COLON, SPACE] = [0x22, 0x5c, 0x2c, 0x3a, 0x20];
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = [0x7b, 0x7d, 0x5b, 0x5d];
const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
const LONGEST_NUMBER = 64;
/** The most bytes that JSON can spend on one character of a key: `\u0041`. */
const LONGEST_ESCAPE = 6;

/** What comes next in the innermost object that lies on the path. `other` is anything of no interest. */
type Expecting = 'key' | 'value' | 'other';

/**
 * Finds the number at a path of keys in JSON that arrives in pieces. It keeps two depths and one short token,
 * so neither size nor nesting takes memory. It does not validate: a document that is cut short still gives a
 * number that was complete.
 */
export class JsonScanner {
  private found: number | undefined = undefined;
  private depth = 0;
  /** How many of the open containers, from the outermost, are objects on the path. */
  private onPath = 0;
  private expecting: Expecting = 'value';
  private inString = false;
  private escaped = false;
  /** The key or the number being read, a byte to a character. */
  private token: string | undefined = undefined;
  private readonly longestKey: number;

  constructor(private readonly path: readonly string[]) {
    this.longestKey = LONGEST_ESCAPE * Math.max(...path.map((key) => key.length));
  }

  write(bytes: Buffer, from = 0, to = bytes.length): void {
    for (let i = from; i < to; i++) {
      const byte = bytes[i] as number;
      if (this.inString) this.readString(byte);
      else this.readStructure(byte);
    }
  }

  /** Ends a document, and gives its number. The next write starts another. */
  finish(): number | undefined {
    const { found } = this;
    this.found = this.token = undefined;
    this.depth = this.onPath = 0;
    this.inString = this.escaped = false;
    this.expecting = 'value';
    return found;
  }

  private readString(byte: number): void {
    if (byte === QUOTE && !this.escaped) {
      this.inString = false;
      if (this.token !== undefined) this.endKey(this.token);
      return;
    }
    this.escaped = byte === BACKSLASH && !this.escaped;
    if (this.token !== undefined) this.extendToken(byte, this.longestKey);
  }

  private readStructure(byte: number): void {
    const ends = byte <= SPACE || byte === COMMA || byte === CLOSE_OBJECT;
    if (this.token !== undefined) {
      if (ends) this.endNumber(this.token);
      else this.extendToken(byte, LONGEST_NUMBER);
    }
    // Outside a string, bytes beyond ASCII can only be a byte order mark.
    if (byte <= SPACE || byte === COLON || byte > 0x7f) return;

    const { expecting } = this;
    this.expecting = 'other';
    if (byte === QUOTE) {
      this.inString = true;
      this.token = expecting === 'key' ? '' : undefined;
    } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      this.depth++;
      if (byte === OPEN_OBJECT && expecting === 'value' && this.onPath < this.path.length) {
        this.onPath++;
        this.expecting = 'key';
      }
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
      this.depth = Math.max(this.depth - 1, 0);
      this.onPath = Math.min(this.onPath, this.depth);
      // Some servers send one document after another under the type of a single one.
      if (this.depth === 0) this.expecting = 'value';
    } else if (byte === COMMA) {
      if (this.depth > 0 && this.depth === this.onPath) this.expecting = 'key';
    } else if (expecting === 'value' && this.onPath === this.path.length) {
      this.token = String.fromCharCode(byte);
    }
  }

  private extendToken(byte: number, longest: number): void {
    const token = this.token as string;
    this.token = token.length < longest ? token + String.fromCharCode(byte) : undefined;
  }

  private endKey(token: string): void {
    this.token = undefined;
    if (decodeKey(token) !== this.path[this.onPath - 1]) return;
    this.expecting = 'value';
    // Of two equal keys the later counts, as in JSON.parse.
    this.found = undefined;
  }

  private endNumber(token: string): void {
    this.token = undefined;
    if (NUMBER.test(token)) this.found = Number(token);
  }
}

function decodeKey(token: string): string | undefined {
  if (!/[\\\x80-\xff]/.test(token)) return token;
  try {
    return JSON.parse(`"${Buffer.from(token, 'latin1').toString()}"`);
  } catch {
    return undefined;
  }
}
