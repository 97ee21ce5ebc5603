import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { ByteQueue } from '../../http/bodies.js';
import { Heads } from './heads.js';

/** Enough for most requests' heads. */
const SHORT_READ = 2 * 1024;
/** What Node reads at a time if left alone. */
const LONG_READ = 64 * 1024;

/** Every socket is read into this, so a chunk must be copied to outlast its read. */
const landing = new ArrayBuffer(LONG_READ);
const short = new Uint8Array(landing, 0, SHORT_READ);

/** What Node's own `onread` option works with. That option is not offered for the sockets that a server accepts. */
interface Handle {
  useUserBuffer(buffer: Uint8Array): void;
  /** Returns the buffer for the next read. */
  onread(bytes: ArrayBuffer | undefined): Uint8Array | undefined;
}

/**
 * Has a socket read `SHORT_READ` bytes at a time, or as many more as `next` asks for after a read. Otherwise 64 KiB of
 * a body come in with its head, before anyone can tell whether there is room for them. No public API bounds a read.
 */
function sizeReads(socket: Socket, next: () => number): void {
  const handle = (socket as Socket & { _handle: Handle })._handle;
  const { onread } = handle;
  handle.useUserBuffer(short);
  handle.onread = () => {
    onread.call(handle, landing);
    const size = Math.min(next(), LONG_READ);
    return size > SHORT_READ ? new Uint8Array(landing, 0, size) : short;
  };
}

/** The copy is not from Node's pool, of which a few bytes that are held would keep 8 KiB alive. */
function copyOf(chunk: Buffer): Buffer {
  return Buffer.allocUnsafeSlow(chunk.length).fill(chunk);
}

/** With this much held back, the socket is no longer read. Until then it is, so that a hang-up is noticed. */
const MOST_HELD_BYTES = SHORT_READ / 2;
/** What is read at a time of a body whose length is unknown. What follows it may come along, and have to be held. */
const CHUNKED_READ = 16 * 1024;
/** Node's parser takes no other end of a request's head. */
const BLANK_LINE = Buffer.from('\n\r\n');
const [CR, LF] = [0x0d, 0x0a];

/** What a valve needs of its connection. */
interface Paced {
  readonly isUnfinished: boolean;
  admits(bytes: number): boolean;
  onHeld(): void;
}

/**
 * Stands between a socket and Node's HTTP parser, and lets bytes through one request at a time. Left alone, the parser
 * takes all that the kernel has, up to 2 MB in a turn, and that can be tens of thousands of requests.
 *
 * It replaces `push` and `_read`, through which a stream is filled. `pause` and `resume` are left to the HTTP server,
 * which uses them for its own backpressure.
 */
export class Valve {
  readonly heads = new Heads();
  private readonly held = new ByteQueue();
  private isRemoved = false;
  /** Whether the last read ended within a body. The read that brings a head does not show whether its body is wanted. */
  private isInBody = false;
  /** So many of the next bytes are known to be a body, in which a blank line means nothing. */
  private bodyBytes = 0;
  private readonly push: Socket['push'];

  constructor(
    private readonly socket: Socket,
    private readonly connection: Paced,
  ) {
    const read = socket._read;
    this.push = socket.push;
    socket.push = (chunk: Buffer | null) => this.receive(chunk);
    let isAsked = false;
    socket._read = (size) => {
      isAsked = !this.hasRoom;
      if (!isAsked) read.call(socket, size);
    };
    // A listener also makes the HTTP server parse what the stream gives it, where it would read the socket itself.
    socket.on('data', (piece: Buffer) => {
      if (!this.isRemoved) this.heads.noteParsed(piece);
      // The stream does not ask twice, so a call that found no room is made again.
      if (isAsked) socket._read(0);
      if (this.held.length > 0) connection.onHeld();
    });
    sizeReads(socket, () => this.nextReadSize());
  }

  /** A paused stream is given one piece and no more, since it would pass on all that it has at once. */
  get canRelease(): boolean {
    return this.held.length > 0 && this.socket.readableLength === 0;
  }

  /** The length of the next piece, when `canRelease`. */
  get nextLength(): number {
    return this.pieceLength(this.held.bytes);
  }

  release(length: number): void {
    const piece = this.held.shift(length);
    this.push.call(this.socket, this.isRemoved ? piece : this.pass(piece));
  }

  /** Says that the piece that is being parsed has ended a request's head. */
  noteHead(request: IncomingMessage): void {
    this.bodyBytes = Number(request.headers['content-length'] ?? 0);
    this.heads.noteHead(request);
  }

  /** Lets everything through from now on, because what follows is not HTTP. */
  remove(): void {
    this.isRemoved = true;
    if (this.held.length > 0) this.release(this.held.length);
  }

  private get hasRoom(): boolean {
    return this.isRemoved || this.held.length + this.socket.readableLength < MOST_HELD_BYTES;
  }

  /** Reads are long only within a body that is being taken as it comes, and in a WebSocket. */
  private nextReadSize(): number {
    const { socket, connection } = this;
    const wasInBody = this.isInBody;
    this.isInBody = connection.isUnfinished;
    if (!socket.readableFlowing) return 0;
    if (this.isRemoved) return Infinity;
    return wasInBody && this.isInBody ? this.bodyBytes - this.held.length || CHUNKED_READ : 0;
  }

  /** The length of the first piece of `bytes`, which never goes past the end of a head or of a body. */
  private pieceLength(bytes: Buffer): number {
    if (this.bodyBytes > 0) return Math.min(this.bodyBytes, bytes.length);
    // These may complete a blank line that began in the piece before.
    if (bytes[0] === LF) return 1;
    if (bytes[0] === CR && bytes[1] === LF) return 2;
    const at = bytes.indexOf(BLANK_LINE);
    return at < 0 ? bytes.length : at + BLANK_LINE.length;
  }

  /** Returns a piece as the parser is to get it. */
  private pass(piece: Buffer): Buffer {
    this.bodyBytes = Math.max(this.bodyBytes - piece.length, 0);
    return this.heads.encode(piece);
  }

  /** Returns whether the socket should go on being read. */
  private receive(chunk: Buffer | null): boolean {
    const { socket, connection } = this;
    // The server gives up a connection's requests when its client stops sending, so those held back are of no use.
    if (chunk === null) this.held.shift();
    if (chunk === null || this.isRemoved) return this.push.call(socket, chunk && copyOf(chunk));
    const isClear = this.held.length === 0 && socket.readableLength === 0 && socket.readableFlowing === true;
    if (isClear && this.pieceLength(chunk) === chunk.length && connection.admits(chunk.length)) {
      // The parser keeps no piece: it copies a head into strings, and a body into buffers of its own.
      socket.emit('data', this.pass(chunk));
      return true;
    }
    this.held.push(copyOf(chunk));
    connection.onHeld();
    return this.hasRoom;
  }
}
