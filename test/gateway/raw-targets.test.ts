import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { holds } from '../properties/driver.js';
import { connect, gatewayFor, readAll } from '../support/http.js';
import { ask, head, utf8 } from '../support/wire.js';

it('judges a raw target by the rules, as it would the encoded one', async () => {
  const rules = [{ match: { path: '/café' }, deny: 403 }];
  const { url } = await gatewayFor((request, response) => response.end(request.url), { rules });
  expect(await ask(url, utf8('GET /café HTTP/1.1'))).toMatch(/^HTTP\/1.1 403/);
  expect(await ask(url, utf8('GET /search?q=café HTTP/1.1'))).toMatch(
    /^HTTP\/1.1 200.*\/search\?q=caf%C3%A9$/s,
  );
});

it('encodes the targets on a connection and nothing else, however the bytes are split', async () => {
  const seen = [];
  const { url } = await gatewayFor(async (request, response) => {
    const body = (await readAll(request)).toString('latin1');
    seen[request.headers['x-index']] = { target: request.url, name: request.headers['x-name'], body };
    response.end();
  });
  const name = utf8('チーム');
  const lookalike = utf8('\r\n\r\nGET /é HTTP/1.1\r\nHost: a\r\n\r\né');
  const FRAMINGS = {
    none: ['Accept: */*', ''],
    length: [`Content-Length: ${lookalike.length}`, lookalike],
    chunked: ['Transfer-Encoding: chunked', `${lookalike.length.toString(16)}\r\n${lookalike}\r\n0\r\n\r\n`],
  };
  const request = fc.record({
    target: fc.constantFrom('/', '/é', '/a?q=😀&r=%C3%A9'),
    framing: fc.constantFrom(...Object.keys(FRAMINGS)),
    before: fc.constantFrom('', '', '\r\n', '\r\n\r\n'),
  });
  const sizes = fc.array(fc.constantFrom(1, 2, 3, 7, 40, 1000), { minLength: 1 });
  const property = fc.asyncProperty(
    fc.array(request, { minLength: 1, maxLength: 4 }),
    sizes,
    async (all, sizes) => {
      seen.length = 0;
      const messages = all.map(({ target, framing, before }, index) => {
        const [field, body] = FRAMINGS[framing];
        const connection = `Connection: ${index === all.length - 1 ? 'close' : 'keep-alive'}`;
        const fields = ['Host: a', `X-Index: ${index}`, `X-Name: ${name}`, connection, field];
        return before + head(utf8(`POST ${target} HTTP/1.1`), ...fields) + body;
      });
      const client = await connect(url);
      client.socket.setNoDelay();
      for (let rest = messages.join(''), index = 0; rest !== ''; await turn()) {
        const size = sizes[index++ % sizes.length];
        client.socket.write(rest.slice(0, size), 'latin1');
        rest = rest.slice(size);
      }
      await client.closed;
      expect(seen).toEqual(
        all.map(({ target, framing }) => ({
          target: target.replace(/[^ -~]+/g, encodeURI),
          name,
          body: framing === 'none' ? '' : lookalike,
        })),
      );
    },
  );
  await holds(property, 60);
});
