import { createServer, type Server } from 'node:http';
import type { Socket } from 'node:net';
import type { Policy } from '../policy/schema.js';
import type { ReverseProxy } from './proxy.js';
import { acceptUpgrades, GatewayRequest } from './upgrades.js';
import { answerUnreadable, GatewayResponse, onHalfClose } from './wire.js';

const MAX_HEADER_BYTES = 16 * 1024;

/** Node takes 0 for no timeout, and its timers hold no more than 31 bits, to which it adds a second. */
const asTimeout = (ms: number): number => (ms < 2 ** 31 - 1000 ? Math.ceil(ms) : 0);

export function setTimeouts(server: Server, { timeouts }: Policy): void {
  server.headersTimeout = asTimeout(timeouts.headers);
  server.keepAliveTimeout = asTimeout(timeouts.keepAlive);
}

/** The server that clients connect to. A proxy routes nothing and parses no body, so no framework stands in between. */
export function createHttpServer(proxy: ReverseProxy): Server {
  const server: Server = createServer({
    IncomingMessage: GatewayRequest,
    ServerResponse: GatewayResponse,
    maxHeaderSize: MAX_HEADER_BYTES,
    connectionsCheckingInterval: 250,
  });
  // An upload may take as long as it likes, if it keeps moving. The exchange sees to that.
  server.requestTimeout = 0;
  server.maxHeadersCount = 0;
  server.on('connection', (socket) => proxy.connections.accept(socket.prependListener('end', onHalfClose)));
  server.on('request', (request, response) => proxy.handle(request, response, 'request'));
  server.on('checkContinue', (request, response) => proxy.handle(request, response, 'awaits-continue'));
  server.on('clientError', (error, socket) => answerUnreadable(error, socket as Socket));
  acceptUpgrades(server, proxy);
  return server;
}
