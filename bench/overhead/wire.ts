// HTTP by hand on bare sockets: the load and the backend must cost far less than what stands between them.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const RESPONSE = Buffer.from('HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nok');
const CONNECTIONS = 64;

const BROWSER =
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36';

export function requestWith(headers: Record<string, string>, path = '/'): Buffer {
  const all = { Host: 'bench', 'User-Agent': BROWSER, Accept: '*/*', ...headers };
  const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(`GET ${path} HTTP/1.1\r\n${lines.join('')}\r\n`);
}

/** More ids than any cache of paths would hold. */
export const ITEM_REQUESTS = Array.from({ length: 50_000 }, (_, id) => requestWith({}, `/items/${id}`));

export async function startTinyBackend(): Promise<{ url: string; close(): void }> {
  const server = createServer({ noDelay: true }, (socket) => {
    socket.on('error', () => {}).unref();
    socket.on('data', (data) => data.at(-1) === 10 && data.at(-3) === 10 && socket.write(RESPONSE));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, close: () => server.close() };
}

/** Counts on from one spell to the next, so that a spell does not repeat the last one's requests. */
let sent = 0;

function isWhole(response: string): boolean {
  const bodyAt = response.indexOf('\r\n\r\n') + 4;
  if (bodyAt < 4) return false;
  const length = /\ncontent-length: (\d+)/i.exec(response)?.[1];
  return length === undefined ? response.endsWith('0\r\n\r\n') : response.length >= bodyAt + Number(length);
}

/** The responses a second that 64 connections get, each sending the next of `requests` when answered. Any other `status` is an error. */
export async function requestRate(
  url: string,
  status: number,
  ms: number,
  requests: Buffer[] = [requestWith({})],
): Promise<number> {
  const expected = `HTTP/1.1 ${status}`;
  let answered = 0;
  let stopped = false;
  const ask = (socket: Socket): boolean => socket.write(requests[sent++ % requests.length] as Buffer);
  const keepAsking = (socket: Socket): Promise<void> =>
    new Promise((resolve, reject) => {
      let response = '';
      socket.on('error', reject).on('close', () => reject(new Error(`${url} closed a connection`)));
      socket.on('data', (data) => {
        response += data.toString('latin1');
        if (!isWhole(response)) return;
        if (!response.startsWith(expected))
          reject(new Error(`expected ${status}, got ${response.slice(0, 12)}`));
        response = '';
        answered++;
        if (stopped) resolve();
        else ask(socket);
      });
      ask(socket);
    });

  const port = Number(new URL(url).port);
  const sockets = Array.from({ length: CONNECTIONS }, () =>
    connect({ port, host: '127.0.0.1', noDelay: true }),
  );
  try {
    await Promise.all(sockets.map((socket) => once(socket, 'connect')));
    const start = performance.now();
    await Promise.all([...sockets.map(keepAsking), sleep(ms).then(() => (stopped = true))]);
    return (answered * 1000) / (performance.now() - start);
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}
