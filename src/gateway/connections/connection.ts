import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { cut } from '../../http/departure.js';
import type { Holder, Pacer } from './pacer.js';
import { Valve } from './valve.js';

/** The most requests that one connection may have open. Those pipelined behind them are not read yet. */
const MOST_OPEN = 32;
/** The most that all connections together may have open behind their first. Each may need an upstream socket. */
export const MOST_PIPELINED = 64;
/** A refusal adds a strike, and any other end takes one away. With this many, a connection is read more slowly. */
const STRIKES_TO_SLOW = 2;
const MOST_STRIKES = 4;

/** What all of a gateway's connections have in common. */
export interface Commons {
  readonly pacer: Pacer;
  /** How many requests are open behind another on their connection. */
  pipelined: number;
  /** Goes up by one for each use of a connection, to tell which was used last. */
  uses: number;
}

/** One client connection: what it has open, and when it may be read. */
export class Connection {
  holder: Holder = { network: '', client: '' };
  /** Whether it comes from a trusted proxy, and so carries the requests of many clients. */
  isTrusted = false;
  lastUse: number;
  readonly valve: Valve;
  private open = 0;
  private latest: IncomingMessage | undefined = undefined;
  private strikes = 0;
  private isQueued = false;

  constructor(
    readonly socket: ClientSocket,
    readonly peer: string | undefined,
    private readonly commons: Commons,
  ) {
    this.valve = new Valve(socket, this);
    this.lastUse = ++commons.uses;
  }

  get keepsBeingRefused(): boolean {
    return this.strikes >= STRIKES_TO_SLOW && !this.isTrusted;
  }

  /** Whether it is silent, between requests, or partway through a request's head. */
  get isIdle(): boolean {
    return this.open === 0;
  }

  /** Whether the body of an open request has yet to arrive. */
  get isUnfinished(): boolean {
    return this.latest?.complete === false;
  }

  begin(request: IncomingMessage): void {
    if (this.open++ > 0) this.commons.pipelined++;
    this.latest = request;
    this.valve.noteHead(request);
    this.lastUse = ++this.commons.uses;
  }

  end(wasRefused: boolean): void {
    if (--this.open > 0) this.commons.pipelined--;
    else this.latest = undefined;
    this.strikes = wasRefused ? Math.min(this.strikes + 1, MOST_STRIKES) : Math.max(this.strikes - 1, 0);
    this.onHeld();
  }

  /** Whether a piece that has just arrived may be parsed at once. */
  admits(bytes: number): boolean {
    const { pacer } = this.commons;
    if (!this.hasRoom || !pacer.mayRead(this)) return false;
    pacer.charge(this, bytes);
    return true;
  }

  /** Bytes are held back, and the parser may be able to take some. */
  onHeld(): void {
    if (this.isQueued || !this.canRead) return;
    this.isQueued = true;
    this.commons.pacer.enqueue(this);
  }

  /** Parses the next of the bytes that were held back. */
  takeTurn(): void {
    if (this.canRead) {
      const length = this.valve.nextLength;
      this.commons.pacer.charge(this, length);
      this.valve.release(length);
    }
    this.isQueued = false;
    this.onHeld();
  }

  private get canRead(): boolean {
    return this.valve.canRelease && this.hasRoom && !this.socket.destroyed;
  }

  /** Without room it has a request open, and the end of that one makes it try again. */
  private get hasRoom(): boolean {
    const { open } = this;
    return open === 0 || (open < MOST_OPEN && (this.isUnfinished || this.commons.pipelined < MOST_PIPELINED));
  }
}

/** Node keeps on a socket the response that is being written to it. */
export type ClientSocket = Socket & { _httpMessage?: ServerResponse | null };

/** Closes a client's connection, so that a response that is under way cannot pass for complete. */
export function disconnect(socket: ClientSocket): void {
  if (socket._httpMessage?.headersSent) cut(socket._httpMessage);
  socket.destroy();
}
