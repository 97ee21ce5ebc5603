import type { Socket } from 'node:net';
import { buildConnector, Client } from 'undici';

export const MAX_RESPONSE_HEADER_BYTES = 64 * 1024;

/** An undici client, which is one socket at a time. */
export interface Connection {
  readonly client: Client;
  /** Whether the present socket has carried a response, so that the upstream may have closed it as idle. */
  reused: boolean;
  socket: Socket | undefined;
}

/**
 * The connections to the backend. undici's own pool cannot say whether a failed request went on a reused socket,
 * nor retry it on a fresh one, and both are needed to send nothing twice without cause.
 */
export class Upstream {
  /** What is put before every path, without a trailing slash. */
  readonly basePath: string;
  private readonly idle: Connection[] = [];
  private readonly connect: buildConnector.connector;
  private closed = false;

  constructor(
    readonly url: URL,
    connectTimeout: number,
  ) {
    this.basePath = url.pathname.replace(/\/+$/, '');
    this.connect = buildConnector({ timeout: connectTimeout === Infinity ? 0 : Math.ceil(connectTimeout) });
  }

  /** The connection used last, which is the least likely to be stale, or a new one. */
  take(): Connection {
    return this.idle.pop() ?? this.open();
  }

  open(): Connection {
    const client = new Client(this.url.origin, {
      // The certificate must be the upstream's, whatever Host the client asked for.
      connect: ({ servername: _, ...options }, callback) =>
        this.connect(options, (...result) => {
          connection.socket = result[1] ?? undefined;
          callback(...result);
        }),
      maxHeaderSize: MAX_RESPONSE_HEADER_BYTES,
      // The exchange keeps the deadlines: it knows when it is the client that is being waited for.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    const connection: Connection = { client, reused: false, socket: undefined };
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
    if (this.closed) this.discard(connection);
    else this.idle.push(connection);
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
