import net from 'node:net';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { connect, eventually, send } from '../support/http.js';
import { gatewayForBytes, head, OK } from '../support/wire.js';

const get = (path) => head(`GET ${path} HTTP/1.1`, 'Host: a');

/** A gateway with one slot, in which /first runs while `next` waits. `sockets` has the upstream's end of each request. */
async function withOneWaiting(next = get('/next')) {
  const sockets = [];
  const policy = { capacity: { concurrency: 1 }, queue: { depth: 1 } };
  const gateway = await gatewayForBytes((socket) => sockets.push(socket), policy);
  const [first, second] = [await connect(gateway.url), await connect(gateway.url)];
  first.socket.write(get('/first'));
  await eventually(() => expect(sockets).toHaveLength(1));
  second.socket.write(next);
  await eventually(() => expect(gateway.stats().queued).toBe(1));
  return { gateway, sockets, first, second };
}

/** From now on, the first two words of each message that any socket hands to the operating system. */
function watchWrites() {
  const messages = [];
  const note = (chunk) => messages.push(...(/^(GET|HTTP\/1\.1) \S+/.exec(chunk)?.slice(0, 1) ?? []));
  for (const name of ['_write', '_writev']) {
    const real = net.Socket.prototype[name];
    const spy = vi.spyOn(net.Socket.prototype, name).mockImplementation(function (data, ...rest) {
      note(name === '_write' ? data : data[0].chunk);
      return real.call(this, data, ...rest);
    });
    onTestFinished(() => spy.mockRestore());
  }
  return messages;
}

describe('when a slot is freed, the next request leaves', () => {
  it.each([
    ['a body of known length', OK],
    ['a chunked body', `${head('HTTP/1.1 200 OK', 'Transfer-Encoding: chunked')}2\r\nok\r\n0\r\n\r\n`],
    ['no body', head('HTTP/1.1 200 OK', 'Content-Length: 0')],
  ])('before an answer with %s is written', async (_, answer) => {
    const { sockets, first } = await withOneWaiting();
    sockets[0].write(answer);
    const written = watchWrites();
    await eventually(() => expect(first.received).toContain('200 OK'));
    expect(written).toEqual(['GET /next', 'HTTP/1.1 200']);
  });

  it('before a refusal is written, even of a request that was read first', async () => {
    const { gateway, sockets } = await withOneWaiting();
    const refused = await connect(gateway.url);
    refused.socket.write(get('/too-many'));
    await eventually(() => expect(refused.received).toContain('429'));
    refused.socket.write(get('/too-many'));
    sockets[0].write(OK);
    const written = watchWrites();
    await eventually(() => expect(written).toHaveLength(3));
    expect(written).toEqual(['GET /next', 'HTTP/1.1 429', 'HTTP/1.1 200']);
  });
});

describe('the next request, which may not be sent twice, gets a new connection', () => {
  it.each([
    ['a second response', OK + OK],
    ['the start of one', `${OK}HTTP/1.1 2`],
    ['Connection: close', `${head('HTTP/1.1 200 OK', 'Connection: close', 'Content-Length: 2')}ok`],
  ])('if the answer came with %s', async (_, answer) => {
    const { sockets, second } = await withOneWaiting(
      head('POST /next HTTP/1.1', 'Host: a', 'Content-Length: 0'),
    );
    sockets[0].write(answer);
    await eventually(() => expect(sockets).toHaveLength(2));
    expect(sockets[1]).not.toBe(sockets[0]);
    sockets[1].write(`${head('HTTP/1.1 200 OK', 'Content-Length: 3')}own`);
    await eventually(() => expect(second.received).toMatch(/\r\n\r\nown$/));
  });
});

it('what an upstream sends on an idle connection is not taken for the next answer', async () => {
  const sockets = [];
  const { url } = await gatewayForBytes((socket) => sockets.push(socket) && socket.write(OK));
  await send(url);
  const client = await connect(url);
  client.socket.write(get('/next'));
  sockets[0].write(`${head('HTTP/1.1 200 OK', 'Content-Length: 5')}stray`);
  await eventually(() => expect(client.received).toMatch(/\r\n\r\nok$/));
});
