import { JsonScanner } from './json-scanner.js';

const [LF, CR] = [0x0a, 0x0d];
const NEWLINE = Buffer.from('\n');
const DATA = 'data:';

/** A body that is one JSON document. The other formats cut theirs into several, and the last cost counts. */
export class JsonBody {
  protected readonly scanner: JsonScanner;
  private cost: number | undefined = undefined;

  constructor(path: readonly string[]) {
    this.scanner = new JsonScanner(path);
  }

  write(chunk: Buffer): void {
    this.scanner.write(chunk);
  }

  /** Ends a document, and gives the last cost so far. */
  finish(): number | undefined {
    const found = this.scanner.finish();
    if (found !== undefined && found >= 0 && found < Infinity) this.cost = Math.abs(found);
    return this.cost;
  }
}

/** A document on each line. */
export class JsonLines extends JsonBody {
  override write(chunk: Buffer): void {
    let from = 0;
    for (let end = chunk.indexOf(LF); end >= 0; end = chunk.indexOf(LF, from)) {
      this.scanner.write(chunk, from, end + 1);
      this.finish();
      from = end + 1;
    }
    this.scanner.write(chunk, from);
  }
}

/** Server-sent events: a document in the `data` lines of each. Lines end in LF, CR or both. */
export class EventStream extends JsonBody {
  /** The start of the current line, as far as is needed to know its field. */
  private head = '';
  private afterCr = false;
  private started = false;

  override write(chunk: Buffer): void {
    for (let i = 0; i < chunk.length; i++) {
      const byte = chunk[i] as number;
      // A byte order mark may come first.
      this.started ||= byte < 0x80;
      if (!this.started) continue;
      if (byte === CR || byte === LF) {
        if (byte === CR || !this.afterCr) this.endLine();
      } else if (this.head.length < DATA.length) {
        this.head += String.fromCharCode(byte);
      } else {
        const from = i;
        while (i + 1 < chunk.length && chunk[i + 1] !== LF && chunk[i + 1] !== CR) i++;
        if (this.head === DATA) this.scanner.write(chunk, from, i + 1);
      }
      this.afterCr = byte === CR;
    }
  }

  private endLine(): void {
    if (this.head === '') this.finish();
    else if (this.head === DATA) this.scanner.write(NEWLINE);
    this.head = '';
  }
}
