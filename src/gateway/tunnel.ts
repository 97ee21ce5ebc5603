import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Head } from './upstream/call.js';

/** Completes a WebSocket's handshake, and then copies bytes both ways until either side closes. */
export function openTunnel(client: Socket, upstream: Duplex, head: Head, onProgress: () => void): void {
  const headers = [...head.raw, 'Connection', 'Upgrade', 'Upgrade', `${head.headers.upgrade}`];
  const lines = headers.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');

  upstream.on('error', () => client.destroy()).on('close', () => client.destroySoon());
  client.on('close', () => (upstream as Socket).destroySoon());
  upstream.on('data', onProgress).pipe(client);
  client.on('data', onProgress).pipe(upstream);
}
