import { type IncomingMessage, ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { errorAnswer } from '../http/answers.js';
import { cut } from '../http/departure.js';

/** Node's response, less two ways in which it garbles what a proxy writes. */
export class GatewayResponse<
  Request extends IncomingMessage = IncomingMessage,
> extends ServerResponse<Request> {
  /** Node's own writes the head as UTF-8, which doubles every byte outside ASCII. */
  override flushHeaders(): void {
    if (!this.writableEnded) this.write('', 'latin1');
  }

  /** While a pipelined response waits for its turn, Node would put its head before the 100. */
  override writeContinue(): void {
    if (this.socket !== null) super.writeContinue();
    else this.once('socket', () => this.headersSent || super.writeContinue());
  }
}

/** Node keeps on a socket the response that is being written to it. */
type ClientSocket = Socket & { _httpMessage?: ServerResponse | null };

/** Closes a client's connection, so that a response that is under way cannot pass for complete. */
export function disconnect(socket: ClientSocket): void {
  if (socket._httpMessage?.headersSent) cut(socket._httpMessage);
  socket.destroy();
}

/** Node closes in good order when a client stops sending, which in HTTP/1.0 would end an unfinished body. */
export function onHalfClose(this: ClientSocket): void {
  const current = this._httpMessage;
  if (current?.headersSent && !current.writableEnded) cut(current);
}

const UNREADABLE: Record<string, [status: number, detail: string]> = {
  ERR_HTTP_REQUEST_TIMEOUT: [408, "The request's headers did not arrive in time."],
  HPE_HEADER_OVERFLOW: [431, "The request's headers are too large."],
};

/** Answers what Node's parser gave up on, unless that would pass for an earlier request's response or a part of it. */
export function answerUnreadable(
  { code = '', rawPacket }: NodeJS.ErrnoException & { rawPacket?: Buffer },
  socket: ClientSocket,
): void {
  const current = socket._httpMessage;
  if (socket.writable && !current?.headersSent && !current?.req.complete) {
    // A browser with too many cookies ends up here, and its Accept is among the bytes that were read.
    const accept = /^accept:(.{0,500})/im.exec(rawPacket?.toString('latin1') ?? '')?.[1];
    const { status, headers, body } = errorAnswer(
      { headers: { accept }, id: undefined },
      ...(UNREADABLE[code] ?? [400, 'The request is not valid HTTP.']),
    );
    const fields = Object.entries({ ...headers, 'content-length': body.length, connection: 'close' });
    const lines = fields.map(([name, value]) => `${name}: ${value}\r\n`).join('');
    socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines}\r\n${body}`);
  }
  disconnect(socket);
}
