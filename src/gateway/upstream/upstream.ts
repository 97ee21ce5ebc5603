import type { Socket } from 'node:net';
import { buildConnector, Client } from 'undici';
import { socketPathOf } from '../../policy/addresses.js';
import type { Policy } from '../../policy/schema.js';
import { InterimResponses } from './interim.js';

export const MAX_RESPONSE_HEADER_BYTES = 64 * 1024;
/** The part of `upstreamIdle` for which a connection is taken to be surely open: 200 ms by default, where gunicorn closes after 2 s. */
const SURELY_OPEN = 1 / 20;

/** The URL that requests are made to, and the Unix socket that carries them, if one does. */
export function routeTo(upstream: URL): { url: URL; socketPath: string | undefined } {
  const socketPath = socketPathOf(upstream);
  return { url: socketPath === undefined ? upstream : new URL('http://localhost'), socketPath };
}

/** An undici client, which is one socket at a time. */
export interface Connection {
  readonly client: Client;
  /** Whether the present socket has carried a response, so that the upstream may have closed it as idle. */
  reused: boolean;
  /** When its last response ended. */
  idleSince: number;
  readonly interim: InterimResponses;
  socket: Socket | undefined;
}

/** Setting `pipelining`, even to the value that it has, makes a client send what it can, after its usual checks. */
function sendPending(client: Client): void {
  client.pipelining = 1;
}

/**
 * The connections to one server. undici's own pool cannot say whether a failed request went on a reused socket,
 * nor retry it on a fresh one, and both are needed to send nothing twice without cause.
 */
export class Upstream {
  /** What is put before every path, without a trailing slash. */
  readonly basePath: string;
  readonly hostname: string;
  private readonly origin: string;
  private readonly idle: Connection[] = [];
  private readonly connect: buildConnector.connector;
  private readonly idleMs: number;
  private closed = false;

  constructor(
    readonly url: URL,
    { connect: connectTimeout, upstreamIdle }: Policy['timeouts'],
  ) {
    const { url: base, socketPath } = routeTo(url);
    this.origin = base.origin;
    this.hostname = base.hostname;
    this.basePath = base.pathname.replace(/\/+$/, '');
    this.idleMs = Math.min(Math.ceil(upstreamIdle), 2 ** 31 - 1);
    const timeout = connectTimeout === Infinity ? 0 : Math.ceil(connectTimeout);
    this.connect = buildConnector({ timeout, ...(socketPath && { socketPath }) });
  }

  /**
   * The connection used last, which is the least likely to be stale, or a new one. A server may close an idle connection
   * just as a request goes out on it, so one that cannot be sent again takes only a connection that was in use a moment ago.
   */
  take(canResend: boolean): Connection {
    const connection = this.idle.pop();
    if (connection === undefined) return this.open();
    if (canResend || performance.now() - connection.idleSince < SURELY_OPEN * this.idleMs) return connection;
    // Left open, it could occupy the worker that the new one needs.
    this.discard(connection);
    return this.open();
  }

  open(): Connection {
    const client = new Client(this.origin, {
      // The certificate must be the upstream's, whatever Host the client asked for.
      connect: ({ servername: _, ...options }, callback) =>
        this.connect(options, (...result) => {
          connection.socket = result[1] ?? undefined;
          if (connection.socket) connection.interim.watch(connection.socket);
          callback(...result);
        }),
      maxHeaderSize: MAX_RESPONSE_HEADER_BYTES,
      // A server that announces a shorter time in Keep-Alive gets that.
      keepAliveTimeout: this.idleMs,
      keepAliveMaxTimeout: this.idleMs,
      // The exchange keeps the deadlines: it knows when it is the client that is being waited for.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    const connection: Connection = {
      client,
      reused: false,
      idleSince: 0,
      interim: new InterimResponses(),
      socket: undefined,
    };
    client.on('disconnect', () => {
      connection.reused = false;
      const index = this.idle.indexOf(connection);
      if (index >= 0) this.idle.splice(index, 1);
    });
    return connection;
  }

  /** Takes back a connection whose request and response are both complete. */
  keep(connection: Connection): void {
    connection.reused = true;
    connection.idleSince = performance.now();
    if (this.closed) this.discard(connection);
    else this.idle.push(connection);
  }

  /**
   * If a connection was taken again while undici was still parsing its last response, has the new request written as
   * soon as the parser returns. undici would wait until all other sockets have been read, while the backend idles.
   *
   * It waits in order to notice a close or stray bytes after the response. But the event loop does not read this socket
   * again in that time, so all that it could notice has been parsed by the next tick, and has closed the socket.
   * An idle connection is different: bytes may have come since it was last read, so there undici's wait stays.
   */
  hurry(connection: Connection): void {
    if (this.closed || this.idle.at(-1) === connection) return;
    process.nextTick(sendPending, connection.client);
  }

  discard({ client }: Connection): void {
    client.destroy(() => {});
  }

  /** Closes the idle connections now, and the others as they come back. */
  close(): void {
    this.closed = true;
    for (const connection of this.idle.splice(0)) this.discard(connection);
  }
}
