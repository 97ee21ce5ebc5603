import type { Duplex } from 'node:stream';
import type { Headers } from '../../http/incoming.js';
import { faultOf } from '../faults.js';
import { asteriskCall } from '../upstream/asterisk-call.js';
import {
  type Call,
  type Head,
  IDEMPOTENT,
  type Outgoing,
  type Receiver,
  UndiciCall,
} from '../upstream/call.js';
import type { ServerPool, Waiter } from './pool.js';
import type { Server } from './server.js';

/** A request that two servers have taken and not answered may be what kills them, so no third one gets it. */
const MOST_SENDS = 2;
const NONE: readonly Server[] = [];

/** One request to the pool. It goes to the server with the most room, and to another if that is safe. */
export class BalancedCall implements Receiver, Waiter {
  /** The server that has it, or had it last. */
  server: Server | undefined = undefined;
  /** Those that failed it. */
  tried = NONE;
  private call: Call | undefined = undefined;
  private isLoaded = false;
  private isAnswered = false;
  private sends = 0;
  private lastError: Error | undefined = undefined;
  private onRoom: (() => void) | undefined = undefined;

  constructor(
    private readonly pool: ServerPool,
    private readonly request: Outgoing,
    private readonly receiver: Receiver,
    private holdsSlot: boolean,
  ) {}

  start(): void {
    if (!this.tryAgain()) this.pool.waiters.add(this);
  }

  tryAgain(): boolean {
    const { pool, request, tried } = this;
    if (this.call !== undefined) return this.tryToReload();
    const server = pool.choose(this.holdsSlot, tried);
    if (server === undefined) {
      if (this.lastError === undefined || pool.hasOtherThan(tried)) return false;
      pool.waiters.delete(this);
      this.receiver.onError(this.lastError);
      return true;
    }
    pool.waiters.delete(this);
    this.server = server;
    if (this.holdsSlot) this.load(server);
    const { upstream } = server;
    const { basePath } = upstream;
    if (request.path === '*') this.call = asteriskCall(upstream.url, request, this);
    else {
      const call = new UndiciCall(
        upstream,
        basePath ? { ...request, path: basePath + request.path } : request,
        this,
      );
      this.call = call;
      call.send();
    }
    return true;
  }

  canUse(server: Server): boolean {
    return this.call === undefined
      ? server.weight > 0 && !this.tried.includes(server)
      : server === this.server;
  }

  /** The request has given its slot back, and stays open. */
  freeSlot(): void {
    this.holdsSlot = false;
    if (this.pool.waiters.has(this)) this.tryAgain();
    else this.unload();
  }

  /** The request has a slot again. Calls back when its server has room for it too. */
  retakeSlot(then: () => void): void {
    this.holdsSlot = true;
    this.onRoom = then;
    if (!this.tryAgain()) this.pool.waiters.add(this);
  }

  pause(): void {
    this.call?.pause();
  }

  resume(): void {
    this.call?.resume();
  }

  /** The server has taken too long. */
  noteTimeout(): void {
    if (this.call !== undefined) this.pool.noteFault(this.server as Server, 'upstream-timeout', true);
  }

  abort(): void {
    if (this.pool.waiters.size > 0) this.pool.waiters.delete(this);
    this.call?.abort();
    this.leave();
  }

  onHead(head: Head): void {
    this.isAnswered = true;
    this.pool.noteAnswer(this.server as Server, head.status);
    this.receiver.onHead(head);
  }

  onData(chunk: Buffer): void {
    this.receiver.onData(chunk);
  }

  onEnd(trailers: Headers): void {
    this.receiver.onEnd(trailers);
  }

  onUpgrade(head: Head, socket: Duplex): void {
    this.isAnswered = true;
    this.pool.noteAnswer(this.server as Server, head.status);
    this.receiver.onUpgrade(head, socket);
  }

  onError(error: Error): void {
    const { pool, request } = this;
    const server = this.server as Server;
    const wasSent = this.call?.wasSent ?? true;
    const fault = faultOf(error);
    pool.noteFault(server, fault, fault !== 'upstream-unreachable' && wasSent);
    this.tried = [...this.tried, server];
    const canRepeat = IDEMPOTENT.has(request.method) && (!request.body || Buffer.isBuffer(request.body));
    const isSafe = !wasSent || (canRepeat && !this.isAnswered && ++this.sends < MOST_SENDS);
    if (!isSafe || !pool.hasOtherThan(this.tried)) {
      this.receiver.onError(error);
      return;
    }
    this.lastError = error;
    this.leave();
    this.start();
  }

  private tryToReload(): boolean {
    const server = this.server as Server;
    // A server that gets no more work still finishes what it has.
    const cap = server.weight > 0 ? server.cap : Math.min(server.concurrency, server.lease);
    if (this.holdsSlot && server.load >= cap) return false;
    this.pool.waiters.delete(this);
    if (this.holdsSlot) this.load(server);
    this.onRoom?.();
    return true;
  }

  private load(server: Server): void {
    this.isLoaded = true;
    this.pool.load(server);
  }

  private unload(): void {
    if (!this.isLoaded) return;
    this.isLoaded = false;
    this.pool.unload(this.server as Server);
  }

  private leave(): void {
    if (this.call === undefined) return;
    this.call = undefined;
    this.pool.leave(this.server as Server);
    this.unload();
  }
}
