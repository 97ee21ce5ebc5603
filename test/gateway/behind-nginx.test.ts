import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../support/cli.js';
import { connect, echo, eventually, gatewayFor, send } from '../support/http.js';
import { startNginx } from '../support/programs.js';
import { head, talk } from '../support/wire.js';

it('runs behind the example nginx configuration', async (context) => {
  const handler = (request, response) =>
    request.url === '/events'
      ? response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: first\n\n')
      : echo(request, response);
  const gateway = await gatewayFor(handler, { limits: ['3/h'], client: { trustProxy: ['127.0.0.1'] } });
  const url = await startNginx(context, (port) =>
    readFileSync(join(ROOT, 'examples/nginx.conf'), 'utf8')
      .replace('127.0.0.1:8080', new URL(gateway.url).host)
      .replace('listen 80;', `listen 127.0.0.1:${port};`),
  );
  const names = ['x-forwarded-for', 'x-real-ip', 'x-request-id', 'x-forwarded-port', 'cf-connecting-ip'];
  const claiming = (value) =>
    send(url, { headers: { host: 'a.example', ...Object.fromEntries(names.map((name) => [name, value])) } });

  const { headers } = (await claiming('192.0.2.1')).json();
  expect(Object.values(headers)).not.toContain('192.0.2.1');
  expect(headers).toMatchObject({
    'x-real-ip': '127.0.0.1',
    host: 'a.example',
    'x-forwarded-for': '127.0.0.1, 127.0.0.1',
  });
  expect(await talk(url, head('GET / HTTP/1.0'))).toMatch(/^HTTP\/1.1 200 .*"host":"localhost"/s);
  const stream = await connect(url);
  stream.socket.write('GET /events HTTP/1.1\r\nHost: a.example\r\n\r\n');
  await eventually(() => expect(stream.received).toContain('data: first'));
  expect(await claiming('192.0.2.2')).toMatchObject({
    status: 429,
    headers: { 'retry-after': expect.any(String) },
  });
});

it('passes on X-Real-IP and its like only from a trusted proxy', async () => {
  const headers = { 'x-real-ip': '192.0.2.1', 'x-forwarded-port': '443', 'x-forwarded-prefix': '/a' };
  const passed = async (trustProxy) => {
    const { url } = await gatewayFor(echo, { client: { trustProxy } });
    return Object.keys((await send(url, { headers })).json().headers).filter((name) => name in headers);
  };
  expect(await passed([])).toEqual([]);
  expect(await passed(['127.0.0.1'])).toEqual(Object.keys(headers));
});
