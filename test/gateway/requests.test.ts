import { randomBytes } from 'node:crypto';
import http from 'node:http';
import { describe, expect, it } from 'vitest';
import { echo, eventually, gatewayFor, listen, send } from '../support/http.js';
import { ask, gatewayForBytes, head, OK, talk, utf8 } from '../support/wire.js';

describe('a forwarded request', () => {
  it('keeps its method and body, whatever the method', async () => {
    const { url } = await gatewayFor(echo);
    for (const method of http.METHODS.filter((name) => name !== 'CONNECT' && name !== 'HEAD')) {
      const response = await send(url, { method, body: 'abc', headers: { 'content-length': 3 } });
      expect(response.json()).toMatchObject({ method, body: 'abc' });
    }
  });

  it.each(['application/json', 'multipart/form-data; boundary=x', 'nonsense', ';;', ''])(
    'keeps a body of type "%s", small or large, sized or chunked',
    async (type) => {
      const { url } = await gatewayFor(echo);
      for (const body of [randomBytes(100), randomBytes(200_000)]) {
        for (const framing of [{}, { 'transfer-encoding': 'chunked' }]) {
          const headers = { 'content-type': type, ...framing };
          const seen = (await send(url, { method: 'POST', body, headers })).json();
          expect(seen.headers['content-type']).toBe(type);
          expect(seen.body === body.toString('latin1')).toBe(true);
        }
      }
    },
  );

  it('keeps its own bytes while other connections are read', async () => {
    const { url } = await gatewayFor(echo, { capacity: { concurrency: 2 } });
    const bodies = [10, 1000, 3000, 70_000].flatMap((size) => [1, 2, 3].map(() => randomBytes(size)));
    const answers = await Promise.all(bodies.map((body) => send(url, { method: 'POST', body })));
    const isWhole = answers.map((answer, index) => answer.json().body === bodies[index].toString('latin1'));
    expect(isWhole).not.toContain(false);
  });

  const verbatim = ['/%zz', '/%', '/a//b/', '//a', '/A/%61/../.', '/a%2Fb?x=%zz&x=+;y', '/?', '/{"|^}\\#f'];
  it.each(verbatim)('keeps the target %s', async (target) => {
    const { url, heads } = await gatewayForBytes(OK, { rules: [{ match: { path: '/a/b' }, cost: 2 }] });
    await ask(url, `GET ${target} HTTP/1.1`);
    expect(heads[0].split('\r\n')[0]).toBe(`GET ${target} HTTP/1.1`);
  });

  it.each([
    ['http://b.example:81/x/%zz?y', '/x/%zz?y', 'b.example:81'],
    ['HTTPS://user:word@b.example', '/', 'b.example'],
    ['http://b.example?y', '/?y', 'b.example'],
  ])('takes its path and host from the URL %s', async (path, rest, host) => {
    const { url } = await gatewayFor(echo);
    const seen = (await send(url, { path })).json();
    expect(seen).toMatchObject({ url: rest, headers: { host, 'x-forwarded-host': host } });
  });

  it("is matched by its URL's host, not by a Host that differs", async () => {
    const rules = [{ match: { header: { host: 'b.example' } }, cost: 7 }];
    const { url, logs } = await gatewayFor(echo, { rules, accessLog: true });
    await send(url, { path: 'http://b.example/', headers: { host: 'a.example' } });
    await eventually(() => expect(logs.at(-1)).toMatchObject({ host: 'b.example', cost: 7 }));
  });

  it("cannot leave the upstream's path", async () => {
    const { url } = await gatewayFor(`${await listen(http.createServer(echo))}/base`);
    const outside = [
      '/../a',
      '/a/../../b',
      '/%2e%2E/a',
      '/..%2fa',
      '/..\\a',
      '/..;/a',
      '//./../a',
      '/a%2fb/../..',
      'http://a/..',
    ];
    for (const path of outside) expect((await send(url, { path })).status, path).toBe(400);
    for (const path of ['/a/../b', '/a..b/...', '/?to=/../..'])
      expect((await send(url, { path })).json().url).toBe(`/base${path}`);
  });

  it.each(['/base', '/base/'])("goes under the upstream's path %s", async (base) => {
    const { url } = await gatewayFor((await listen(http.createServer(echo))) + base);
    expect((await send(url, { path: '/a?b' })).json().url).toBe('/base/a?b');
    expect((await send(url, { path: 'http://b.example' })).json().url).toBe('/base/');
    expect((await send(url, { method: 'OPTIONS', path: '*' })).json().url).toBe('*');
  });

  it('keeps the order, spelling and bytes of its headers', async () => {
    const { url, heads } = await gatewayForBytes(OK);
    const lines = [
      'x-A: 1',
      'Cookie: a=1',
      'X-a: 2',
      'Cookie: b=2',
      `X-B: ${utf8('é☃')}\xff`,
      '__proto__: x',
    ];
    await ask(url, 'GET / HTTP/1.1', ...lines);
    await ask(url, 'OPTIONS * HTTP/1.1', ...lines);
    expect(heads).toEqual(Array(2).fill(expect.stringContaining(lines.join('\r\n'))));
  });

  it('keeps more headers than Node does by default', async () => {
    const { url, heads } = await gatewayForBytes(OK);
    await ask(url, 'GET / HTTP/1.1', ...Array(2500).fill('a: 1'));
    expect(heads[0].match(/^a: 1/gm)).toHaveLength(2500);
  });

  it.each(['a.example', 'A.example:8', '[::1]:8', ''])('keeps the Host "%s"', async (host) => {
    const { url, heads } = await gatewayForBytes(OK);
    await talk(url, head('GET / HTTP/1.1', `Host: ${host}`, 'Connection: close'));
    expect(heads[0]).toContain(`\r\nhost: ${host}\r\n`);
  });

  it('loses its hop-by-hop headers, but not Host or its length', async () => {
    const { url } = await gatewayFor(echo);
    const hops = { 'x-a': 1, 'keep-alive': 'x', te: 'trailers', 'proxy-authorization': 'x', upgrade: 'x' };
    const headers = { ...hops, connection: ['X-A', 'host, content-length'], host: 'a.example' };
    const seen = (await send(url, { method: 'POST', body: 'abc', headers })).json();
    expect(seen).toMatchObject({ body: 'abc', headers: { host: 'a.example', connection: 'keep-alive' } });
    expect(Object.keys(hops).filter((name) => name in seen.headers)).toEqual([]);
  });
});

describe('X-Forwarded headers', () => {
  const claims = {
    'x-forwarded-for': ['192.0.2.9', '203.0.113.1'],
    'x-forwarded-proto': 'https',
    'x-forwarded-host': 'b.example',
    forwarded: 'for=192.0.2.9',
  };
  const own = {
    'x-forwarded-for': '127.0.0.1',
    'x-forwarded-proto': 'http',
    'x-forwarded-host': 'a.example',
  };
  const believed = { ...claims, 'x-forwarded-for': '192.0.2.9, 203.0.113.1, 127.0.0.1' };

  it.each([
    ['are replaced for a stranger', '192.0.2.0/24', claims, own],
    ['are believed from a trusted proxy', '127.0.0.0/8', claims, believed],
    ['are set when a trusted proxy sends none', '127.0.0.1', {}, own],
    ['are set when Connection names them', '127.0.0.1', { ...claims, connection: Object.keys(claims) }, own],
  ])('%s', async (_, trusted, headers, expected) => {
    const { url } = await gatewayFor(echo, { client: { trustProxy: [trusted] } });
    const seen = (await send(url, { headers: { host: 'a.example', ...headers } })).json().headers;
    const forwarding = Object.entries(seen).filter(([name]) => name.includes('forwarded'));
    expect(Object.fromEntries(forwarding)).toEqual(expected);
  });
});
