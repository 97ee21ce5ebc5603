import { describe, expect, test } from 'vitest';
import { FRONTS } from '../support/fronts.js';
import { gatewayFor, send } from '../support/http.js';
import { signingKey } from '../support/tokens.js';
import { ask } from '../support/wire.js';

const key = signingKey();
const token = `Authorization: Bearer ${await key.sign({})}`;
const POLICY = {
  jwt: { key: key.pem },
  client: { key: ['header:X-Api-Key', 'query:key', 'cookie:id'], group: 'header:x-org' },
  limits: ['1/h'],
  rules: [
    { match: { header: { 'x-plan': 'free', accept: 'a/*' } }, cost: 1 },
    { match: { userAgent: 'probe' }, exempt: true },
  ],
};
const showKey = ({ headers, rawHeaders }, response) =>
  response.end(
    `key=${headers['x-api-key']} copies=${rawHeaders.filter((name) => /^x-api-key$/i.test(name)).length}`,
  );

describe.each(Object.entries(FRONTS))('%s', (_name, start) => {
  test('answers 400 if a field that decides has two values', async () => {
    const { url } = await start(showKey, POLICY);
    for (const [target, ...headers] of [
      ['/', token, 'authorization: Bearer forged'],
      ['/', token, 'Connection: authorization'],
      ['/', 'X-Api-Key: a', 'x-api-key: b'],
      ['/', 'X-Org: a', 'X-Org: b'],
      ['/', 'X-Plan: free', 'X-Plan: paid'],
      ['/', 'User-Agent: probe', 'User-Agent: other'],
      ['/?key=a&key=b'],
    ])
      expect(await ask(url, `GET ${target} HTTP/1.1`, ...headers), `${headers}`).toMatch(/^HTTP\/1.1 400/);
    const others = [token, 'Accept: a/b', 'Accept: c/d', 'X-Other: a', 'X-Other: b'];
    expect(await ask(url, 'GET / HTTP/1.1', ...others)).toMatch(/^HTTP\/1.1 200/);
  });

  test('takes copies that agree for one, and a cookie with two values for none', async () => {
    const { url } = await start(showKey, POLICY);
    const get = (...headers) => ask(url, 'GET / HTTP/1.1', ...headers);
    expect(await get('X-Api-Key: a', 'X-Api-Key: a', 'x-api-key: a')).toContain('key=a copies=1');
    expect(await get('X-Api-Key: a')).toMatch(/^HTTP\/1.1 429/);
    expect(await get('Cookie: id=1; id=real')).toMatch(/^HTTP\/1.1 200/);
    expect(await get('Cookie: id=2; id=real')).toMatch(/^HTTP\/1.1 429/);
  });
});

test.each([
  [['7', '7'], 93],
  ['7, 7', 93],
  [['7', '8'], 99],
])('a costHeader of %j leaves %i of 100', async (cost, left) => {
  const { url } = await gatewayFor((_, response) => response.setHeader('x-cost', cost).end(), {
    costHeader: 'x-cost',
    limits: ['100/24h'],
  });
  expect((await send(url)).headers.ratelimit).toContain(`r=${left};`);
});
