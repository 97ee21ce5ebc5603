import { isAscii } from 'node:buffer';
import type { IncomingMessage } from 'node:http';

const [CR, LF] = [0x0d, 0x0a];

const percentEncoded = (byte: string): string => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`;

const ACCEPT = /\naccept:(.{0,500})/i;
/** Enough of a head's last bytes to hold an `Accept` line that the next piece completes. */
const KEPT_CHARACTERS = 512;

/**
 * Follows the heads of a connection's requests through the parser, for what the parser refuses or does not tell.
 *
 * It decides nothing about where a message ends. It waits for a request line only once the parser has called the
 * request before it complete, and it adds or removes no space or line break.
 */
export class Heads {
  private place: 'before' | 'within' | 'after' = 'before';
  /** The latest request, if it has a body. */
  private request: IncomingMessage | undefined = undefined;
  /** Of a head that is coming in pieces: from its `Accept` line on, or until that has come, its last bytes. */
  private kept = '';

  /** The `Accept` of a head that the parser gave up on, at `lastPiece` or for want of more. */
  acceptOf(lastPiece: Buffer | undefined): string | undefined {
    return ACCEPT.exec(this.kept + (lastPiece?.toString('latin1') ?? ''))?.[1];
  }

  /** Takes each piece just after it is parsed. */
  noteParsed(piece: Buffer): void {
    if (this.place === 'before') return;
    const text = this.kept + piece.toString('latin1');
    const at = text.search(ACCEPT);
    this.kept = at < 0 ? text.slice(-KEPT_CHARACTERS) : text.slice(at, at + KEPT_CHARACTERS);
  }

  noteHead(request: IncomingMessage): void {
    this.kept = '';
    const { headers } = request;
    this.place = 'before';
    this.request = (headers['content-length'] ?? headers['transfer-encoding']) ? request : undefined;
  }

  /**
   * Percent-encodes the bytes outside ASCII in a request line, as a browser would have. Scripts send them raw, and Node's
   * parser would refuse them. Takes each piece just before it is parsed. None may go past the end of a message, or of an
   * empty line before one.
   */
  encode(piece: Buffer): Buffer {
    if (this.place === 'after' || this.request?.complete === false) return piece;
    this.request = undefined;
    const end = piece.indexOf(LF);
    const isEmpty = piece.length <= 2 && piece.every((byte) => byte === CR || byte === LF);
    if (this.place === 'before' && isEmpty) return piece;
    this.place = end < 0 ? 'within' : 'after';
    if (isAscii(piece)) return piece;
    const length = end < 0 ? piece.length : end;
    const line = piece.toString('latin1', 0, length).replace(/[\x80-\xff]/g, percentEncoded);
    return Buffer.concat([Buffer.from(line), piece.subarray(length)]);
  }
}
