import { isAscii } from 'node:buffer';
import type { IncomingMessage } from 'node:http';

const [CR, LF] = [0x0d, 0x0a];

const percentEncoded = (byte: string): string => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`;

/**
 * Percent-encodes the bytes outside ASCII in a connection's request lines, as a browser would have. Scripts send them
 * raw, and Node's parser would refuse them.
 *
 * It decides nothing about where a message ends. It waits for a request line only once the parser has called the
 * request before it complete, and it adds or removes no space or line break.
 */
export class RequestLines {
  private place: 'before' | 'within' | 'after' = 'before';
  /** The latest request, if it has a body. */
  private request: IncomingMessage | undefined = undefined;

  noteHead(request: IncomingMessage): void {
    const { headers } = request;
    this.place = 'before';
    this.request = (headers['content-length'] ?? headers['transfer-encoding']) ? request : undefined;
  }

  /** Takes each piece just before it is parsed. None may go past the end of a message, or of an empty line before one. */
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
