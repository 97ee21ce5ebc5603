import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { deadUrl, eventually, gatewayFor, holding, listen, readAll, send } from '../support/http.js';
import { gatewayForBytes, head } from '../support/wire.js';

/** A gateway in front of a server that echoes messages and holds plain requests. */
async function setUp(policy) {
  const { held, handler } = holding();
  const server = http.createServer(handler);
  const accepted = [];
  const options = { server, perMessageDeflate: true, handleProtocols: (offered) => [...offered].at(-1) };
  new WebSocketServer(options).on('connection', (socket, request) => {
    accepted.push({ socket, request });
    socket.on('message', (data, binary) => socket.send(data, { binary }));
  });
  return Object.assign(await gatewayFor(await listen(server), policy), { held, accepted });
}

function dial(url, protocols) {
  const socket = new WebSocket(url, protocols).on('error', () => {});
  onTestFinished(() => socket.terminate());
  return socket;
}

async function answerTo(socket) {
  const [, response] = await once(socket, 'unexpected-response');
  return { status: response.statusCode, text: `${await readAll(response)}` };
}

const emptied = (gateway) =>
  eventually(() => expect(gateway.stats()).toMatchObject({ running: 0, queued: 0, streams: 0, open: 0 }));

describe('a WebSocket', () => {
  it('has its subprotocol and extensions chosen by the upstream, and carries messages', async () => {
    const gateway = await setUp();
    const socket = dial(`${gateway.url}/chat?a=b`, ['a', 'b']);
    await once(socket, 'open');
    expect([socket.protocol, socket.extensions]).toEqual(['b', 'permessage-deflate']);
    expect(gateway.accepted[0].request.url).toBe('/chat?a=b');
    expect(gateway.accepted[0].request.headers['x-forwarded-for']).toBe('127.0.0.1');
    const message = randomBytes(1_000_000);
    socket.send(message);
    expect((await once(socket, 'message'))[0].equals(message)).toBe(true);
    expect(gateway.stats()).toMatchObject({ running: 0, streams: 1 });
  });

  it("is closed at both ends when it is the largest holder's newest and another client needs the room", async () => {
    const gateway = await setUp({ client: { key: 'query:user' }, maxStreams: { total: 2 } });
    const sockets = [];
    for (const user of ['a', 'a', 'b']) {
      sockets.push(dial(`${gateway.url}/?user=${user}`));
      await once(sockets.at(-1), 'open');
    }
    const expected = [WebSocket.OPEN, WebSocket.CLOSED, WebSocket.OPEN];
    await eventually(() => {
      expect(sockets.map(({ readyState }) => readyState)).toEqual(expected);
      expect(gateway.accepted.map(({ socket }) => socket.readyState)).toEqual(expected);
    });
    expect(gateway.stats().streams).toBe(2);
    expect(gateway.logs).toContainEqual(expect.objectContaining({ level: 'warn', client: 'query:user=a' }));
  });

  it('queues, is refused, and gives up its place like any request', async () => {
    const gateway = await setUp({ capacity: { concurrency: 1 }, queue: { depth: 2 } });
    const first = send(gateway.url);
    await eventually(() => expect(gateway.held).toHaveLength(1));
    const [patient, leaver] = [dial(gateway.url), dial(gateway.url)];
    await eventually(() => expect(gateway.stats().queued).toBe(2));
    expect(await answerTo(dial(gateway.url))).toEqual({
      status: 429,
      text: expect.stringContaining('queue-full'),
    });
    leaver.terminate();
    await eventually(() => expect(gateway.stats().queued).toBe(1));
    expect(gateway.accepted).toHaveLength(0);
    gateway.held[0].response.end();
    await Promise.all([first, once(patient, 'open')]);
    expect(gateway.accepted).toHaveLength(1);
  });

  it('gets the whole answer of an upstream that declines', async () => {
    const text = 'no'.repeat(500_000);
    const gateway = await gatewayFor((_, response) => response.writeHead(403).end(text));
    const answer = await answerTo(dial(gateway.url));
    expect([answer.status, answer.text === text]).toEqual([403, true]);
    await emptied(gateway);
  });

  it('gets 502 if the upstream is down', async () => {
    const gateway = await gatewayFor(await deadUrl());
    expect((await answerTo(dial(gateway.url))).status).toBe(502);
    await emptied(gateway);
  });

  it('gets the bytes that came with the handshake', async () => {
    const reply = `${head('HTTP/1.1 101 X', 'Connection: Upgrade', 'Upgrade: websocket')}early`;
    const { url } = await gatewayForBytes(reply);
    const request = http.get(url, { headers: { connection: 'keep-alive, Upgrade', upgrade: 'WebSocket' } });
    const [, socket, first] = await once(request, 'upgrade');
    expect(`${first}${await readAll(socket)}`).toBe('early');
  });

  describe.each(['client', 'upstream'])('closed by the %s', (side) => {
    it.each([
      ['in good order', (socket) => socket.close(4001), 4001],
      ['without a word', (socket) => socket.terminate(), 1006],
      ['with a reset', (socket) => socket._socket.resetAndDestroy(), 1006],
    ])('%s is closed for the other side', async (_, close, code) => {
      const gateway = await setUp();
      const ends = [dial(gateway.url)];
      await once(ends[0], 'open');
      ends.push(gateway.accepted[0].socket);
      const [closer, other] = side === 'client' ? ends : ends.reverse();
      close(closer);
      expect((await once(other, 'close'))[0]).toBe(code);
      await emptied(gateway);
    });
  });
});
