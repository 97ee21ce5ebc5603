import { STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { Headers } from '../../http/incoming.js';
import { asOnWire } from '../../http/path.js';
import { StaleConnectionError } from '../faults.js';
import { hasOtherCoding, type RawHeaders, responseHeaders } from '../headers.js';
import type { Connection, Upstream } from './upstream.js';

export interface Outgoing {
  method: string;
  path: string;
  headers: RawHeaders;
  body: Buffer | AsyncIterable<Buffer> | undefined;
  upgrade: string | undefined;
}

export interface Head {
  status: number;
  statusText: string;
  /** All of them, to read, and the end-to-end ones, to pass on. */
  headers: Headers;
  raw: RawHeaders;
}

/** Hears `onHead`, any `onData` and `onEnd`; or `onUpgrade`; or, at any point, `onError`. Nothing follows an abort. */
export interface Receiver {
  onHead(head: Head): void;
  onData(chunk: Buffer): void;
  onEnd(trailers: Headers): void;
  onUpgrade(head: Head, socket: Duplex): void;
  onError(error: Error): void;
}

/** A request that is under way. */
export interface Call {
  /** Whether any of it may have reached the server. */
  readonly wasSent: boolean;
  pause(): void;
  resume(): void;
  abort(): void;
}

export const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE', 'TRACE']);
const CLOSED_UNDER_US = new Set(['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET']);
/** No server's keep-alive time is shorter, so a close after less idling than this has another cause. */
const SHORTEST_KEEP_ALIVE_MS = 250;

type Controller = Dispatcher.DispatchController;

/** A reason phrase that cannot be written again gives way to the usual one. */
export function headOf(status: number, reason: string, headers: Headers, raw: (string | Buffer)[]): Head {
  const statusText = /^[\t -~\x80-\xff]*$/.test(reason) ? reason : (STATUS_CODES[status] ?? '');
  return { status, statusText, headers, raw: responseHeaders(raw, headers) };
}

/** Why a response with this head cannot be passed on, if it cannot. */
export function flawOf(status: number, headers: Headers): Error | undefined {
  if (status < 200) return new Error(`The upstream answered with status ${status}`);
  return hasOtherCoding(headers)
    ? new Error('The upstream used a transfer coding other than chunked')
    : undefined;
}

/** One request to the upstream, sent again only if a stale socket swallowed it and repeating it is harmless. */
export class UndiciCall implements Call, Dispatcher.DispatchHandler {
  wasSent = false;
  /** Undefined once the call is over. */
  private connection: Connection | undefined = undefined;
  private controller: Controller | undefined = undefined;
  private mayBeStale = false;
  /** How long its connection had been idle, if it was reused. */
  private idleMs = 0;
  private status = 0;
  private endsAtClose = false;

  constructor(
    private readonly upstream: Upstream,
    private readonly request: Outgoing,
    private readonly receiver: Receiver,
  ) {}

  private get canResend(): boolean {
    return !this.request.body && IDEMPOTENT.has(this.request.method);
  }

  pause(): void {
    this.controller?.pause();
  }

  resume(): void {
    if (this.connection !== undefined) this.controller?.resume();
  }

  abort(): void {
    const { connection } = this;
    // First, because undici may call back from within the discard.
    this.connection = undefined;
    if (connection !== undefined) this.upstream.discard(connection);
  }

  onRequestStart(controller: Controller): void {
    this.controller = controller;
    this.wasSent = true;
    if (this.connection === undefined) return;
    const { reused, idleSince, interim } = this.connection;
    this.mayBeStale = reused;
    if (reused) this.idleMs = performance.now() - idleSince;
    interim.expect();
  }

  onResponseStarted(): void {
    this.mayBeStale = false;
  }

  onResponseStart(controller: Controller, status: number, headers: Headers, text = ''): void {
    if ((status > 101 && status < 200) || this.connection === undefined) return;
    const flaw = flawOf(status, headers);
    if (flaw !== undefined) {
      this.onResponseError(controller, flaw);
      return;
    }
    this.status = status;
    this.endsAtClose = headers['content-length'] === undefined && headers['transfer-encoding'] === undefined;
    // undici has read the reason as UTF-8, which loses the bytes of one that is not.
    const reason = text.includes('\ufffd') ? text : asOnWire(text);
    this.receiver.onHead(headOf(status, reason, headers, controller.rawHeaders as Buffer[]));
  }

  onResponseData(_: Controller, chunk: Buffer): void {
    if (this.connection !== undefined) this.receiver.onData(chunk);
  }

  onResponseEnd(controller: Controller, trailers: Headers): void {
    if (this.connection === undefined) return;
    // undici takes a reset for the orderly close that ends such a body.
    const reset = this.endsAtClose && this.connection.socket?.errored;
    if (reset) {
      this.onResponseError(controller, reset);
      return;
    }
    const { connection, upstream } = this;
    upstream.keep(connection);
    this.connection = undefined;
    // This frees a slot, and a request that was waiting for it takes the connection.
    this.receiver.onEnd(trailers);
    upstream.hurry(connection);
  }

  onRequestUpgrade(controller: Controller, status: number, headers: Headers, socket: Duplex): void {
    if (this.connection === undefined) {
      socket.destroy();
      return;
    }
    this.connection = undefined;
    this.receiver.onUpgrade(headOf(status, '', headers, controller.rawHeaders as Buffer[]), socket);
  }

  onResponseError(_: Controller, error: NodeJS.ErrnoException): void {
    if (this.connection === undefined) return;
    this.abort();
    const wasStale = this.mayBeStale && CLOSED_UNDER_US.has(error.code ?? '');
    if (wasStale && this.canResend) {
      this.send(this.upstream.open());
    } else if (wasStale && this.idleMs >= SHORTEST_KEEP_ALIVE_MS) {
      this.receiver.onError(new StaleConnectionError(Math.round(this.idleMs)));
    } else if (this.status === 204 || this.status === 304) {
      // These have no body, but may state the length of one, which undici then finds missing.
      this.receiver.onEnd({});
    } else this.receiver.onError(error);
  }

  send(connection = this.upstream.take(this.canResend)): void {
    const { method, path, headers, body, upgrade } = this.request;
    this.connection = connection;
    this.mayBeStale = false;
    // Without a fixed server name, undici reconnects whenever Host changes.
    const options = { method, path, headers, body, upgrade, servername: this.upstream.hostname };
    connection.client.dispatch(options as Dispatcher.DispatchOptions, this);
  }
}
