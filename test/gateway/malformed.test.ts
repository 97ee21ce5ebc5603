import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { connect, echo, eventually, gatewayFor, holding, send } from '../support/http.js';
import { ask, gatewayForBytes, head, OK, talk } from '../support/wire.js';

// The gateway runs in this process, so anything that would crash it fails the run.

const UPGRADE = ['Connection: Upgrade', 'Upgrade: websocket'];
const CHUNKS = '2\r\nok\r\n0\r\nA: b\r\n\r\n';
const emptied = (gateway) => eventually(() => expect(gateway.stats()).toMatchObject({ running: 0, open: 0 }));

/** One of `texts`, with a few bytes changed, added or taken out. */
function damaged(texts) {
  const piece = fc.constantFrom('', '\0', '\r', '\n', '\r\n', ' ', ':', '\x7f', '\xff', '0', '1', '%', ',');
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(2), piece), { maxLength: 2 });
  const edit = (text, [at, length, added]) =>
    text.slice(0, at % text.length) + added + text.slice((at % text.length) + length);
  return fc.tuple(fc.constantFrom(...texts), edits).map(([text, all]) => all.reduce(edit, text));
}

describe('a malformed request', () => {
  it.each([
    [400, 'nonsense'],
    [400, 'GET * HTTP/1.1'],
    [400, 'G\xc9T / HTTP/1.1'],
    [400, 'UNHEARD / HTTP/1.1'],
    [400, 'GET ftp://a/ HTTP/1.1'],
    [400, 'GET http:///a HTTP/1.1'],
    [400, 'CONNECT a.example:443 HTTP/1.1'],
    [400, 'CONNECT / HTTP/1.1'],
    [400, 'GET / HTTP/1.1', 'Host: b'],
    [400, 'GET / HTTP/1.1', 'A : b'],
    [400, 'POST / HTTP/1.1', 'Content-Length: 1', 'Content-Length: 2'],
    [400, 'POST / HTTP/1.1', 'Content-Length: 1', 'Transfer-Encoding: chunked'],
    [501, 'POST / HTTP/1.1', 'Transfer-Encoding: gzip, chunked'],
    [431, 'GET / HTTP/1.1', `A: ${'a'.repeat(16_384)}`],
  ])('gets %i, and is not forwarded: %s (%#)', async (status, ...lines) => {
    const { url, heads } = await gatewayForBytes(OK);
    const answer = await ask(url, ...lines);
    expect(answer).toMatch(new RegExp(`^HTTP/1.1 ${status} .*application/problem\\+json`, 's'));
    expect(heads).toEqual([]);
  });

  it('does not get its 400 in the middle of an earlier response', async () => {
    const { held, handler } = holding();
    const client = await connect((await gatewayFor(handler)).url);
    client.socket.write(head('GET / HTTP/1.1', 'Host: a'));
    await eventually(() => expect(held).toHaveLength(1));
    held[0].response.writeHead(200, { 'content-length': 20 }).write('part');
    await eventually(() => expect(client.received).toMatch(/part$/));
    client.socket.write(head('nonsense'));
    await client.closed;
    expect(client.received).toMatch(/part$/);
  });

  it('leaves the gateway serving, however it is damaged', async () => {
    const gateway = await gatewayFor(echo, { timeouts: { idle: '200ms' } });
    const requests = damaged([
      head('GET http://a/b?c HTTP/1.1', 'Host: a', ...UPGRADE),
      head('OPTIONS * HTTP/1.1', 'Host: a', 'Transfer-Encoding: chunked', 'A: b') + CHUNKS,
      `${head('PUT /a HTTP/1.1', 'Host: a', 'Expect: 100-continue', 'Content-Length: 2')}ok`,
      head('GET / HTTP/1.1', 'Host: a') + head('GET / HTTP/1.1', 'Host: a', ...UPGRADE),
    ]);
    for (const request of fc.sample(requests, { seed: 1, numRuns: 300 })) {
      const { socket, closed } = await connect(gateway.url);
      socket.end(request, 'latin1');
      await closed;
    }
    expect((await send(gateway.url)).status).toBe(200);
    await emptied(gateway);
  });
});

describe('headers', () => {
  it('may be nearly 16 KiB in a request, and 64 KiB in a response', async () => {
    const { url } = await gatewayForBytes(OK.replace('OK', `OK\r\nB: ${'b'.repeat(65_000)}`));
    for (const line of ['GET / HTTP/1.1', 'OPTIONS * HTTP/1.1']) {
      expect((await ask(url, line, `A: ${'a'.repeat(16_000)}`)).slice(0, 15)).toBe('HTTP/1.1 200 OK');
    }
  });

  it('get 408 if they never start, or trickle', async () => {
    const { url } = await gatewayFor(echo, { timeouts: { headers: '200ms' } });
    const client = await connect(url);
    client.socket.write('GET / HTTP/1.1\r\n');
    const trickle = setInterval(() => client.socket.write('A: b\r\n'), 70);
    client.socket.once('data', () => clearInterval(trickle)).once('close', () => clearInterval(trickle));
    expect(await talk(url, '')).toMatch(/^HTTP\/1.1 408 /);
    await client.closed;
    expect(client.received).toMatch(/^HTTP\/1.1 408 /);
  });
});

describe.each(['GET / HTTP/1.1', 'OPTIONS * HTTP/1.1'])('an odd response to %s', (line) => {
  it.each([
    ['not HTTP', 'SSH-2.0\r\n'],
    ['a status below 100', head('HTTP/1.1 099 X')],
    ['an upgrade that nobody asked for', head('HTTP/1.1 101 X', ...UPGRADE)],
    ['a 101 that names no protocol', head('HTTP/1.1 101 X')],
    ['two lengths', head('HTTP/1.1 200 OK', 'Content-Length: 1', 'Content-Length: 2')],
    ['a control character', head('HTTP/1.1 200 OK', 'A: \x01')],
    ['too large a head', head('HTTP/1.1 200 OK', `A: ${'a'.repeat(66_000)}`)],
    ['another transfer coding', head('HTTP/1.1 200 OK', 'Transfer-Encoding: gzip, chunked') + CHUNKS],
  ])('gets 502: %s', async (_, reply) => {
    const gateway = await gatewayForBytes((socket) => socket.write(reply), { timeouts: { response: '5s' } });
    expect(await ask(gateway.url, line)).toMatch(/^HTTP\/1.1 502 /);
    await emptied(gateway);
  });

  it('may come before the upload has ended', async () => {
    const gateway = await gatewayForBytes(OK);
    const client = await connect(gateway.url);
    client.socket.write(`${head(line, 'Host: a', 'Content-Length: 900000')}a`);
    await eventually(() => expect(client.received).toMatch(/ok$/));
    client.socket.end('a'.repeat(899_999));
    await emptied(gateway);
  });

  it('ends the exchange, however it is damaged', async () => {
    const replies = damaged([
      OK + OK,
      head('HTTP/1.1 103 X') + head('HTTP/1.1 200 OK', 'Transfer-Encoding: chunked') + CHUNKS,
      `${head('HTTP/1.1 304 X', 'Content-Length: 2')}ok`,
      `${head('HTTP/1.1 101 X', ...UPGRADE)}ok`,
      `${head('HTTP/1.0 200 OK', 'A: b')}ok`,
    ]);
    const samples = fc.sample(replies, { seed: 2, numRuns: 300 });
    let reply = '';
    const gateway = await gatewayForBytes((socket) => socket.end(reply));
    for (const [index, sample] of samples.entries()) {
      reply = sample;
      expect(await ask(gateway.url, line, ...(index % 2 ? UPGRADE : []))).toMatch(/^(HTTP\/1.1 \d{3} |$)/);
    }
    await emptied(gateway);
  });
});
