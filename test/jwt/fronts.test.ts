import { describe, expect, test } from 'vitest';
import { FRONTS } from '../support/fronts.js';
import { echo, send } from '../support/http.js';
import { bearer, inSeconds, jwksServer, signingKey } from '../support/tokens.js';

const key = signingKey('RS256', 'one');

describe.each(Object.entries(FRONTS))('%s', (_name, start) => {
  const startApi = async () =>
    start(echo, {
      jwt: { jwks: (await jwksServer(key)).url },
      client: { key: ['claim:sub', 'ip'], group: 'claim:org' },
      classes: { paid: {} },
      limits: [{ rate: '2/h', per: 'group' }],
      rules: [
        { match: { path: '/api/*', verified: false, not: { method: 'OPTIONS' } }, deny: 401 },
        { match: { claim: { banned: true } }, deny: { status: 403, message: 'Write to support.' } },
        { match: { claim: { plan: 'paid' } }, class: 'paid' },
      ],
    });

  test('takes the client, the group and the class from a token, and passes it on as it was sent', async () => {
    const { url, stats } = await startApi();
    const call = async (claims) => {
      const headers = bearer(await key.sign(claims));
      const response = await send(`${url}/api/a`, { method: 'POST', headers, body: 'hello' });
      if (response.status === 200) expect(response.json()).toMatchObject({ headers, body: 'hello' });
      return response.status;
    };
    for (const sub of ['ada', 'bob']) expect(await call({ sub, org: 'acme', plan: 'paid' })).toBe(200);
    expect(await call({ sub: 'cy', org: 'acme', plan: 'paid' })).toBe(429);
    expect(await call({ sub: 'dee', org: 'other' })).toBe(200);
    expect(stats().classes).toMatchObject({ paid: { served: 2, refused: 1 }, default: { served: 1 } });
  });

  test('answers 503 while it has no keys, and keeps those it has through a reload', async () => {
    const server = await jwksServer(key);
    const rules = [{ match: { verified: false }, deny: 401 }];
    const { url, update } = await start(echo, { jwt: { jwks: server.url }, rules });
    const ask = async (aud) => send(url, { headers: bearer(await key.sign({ aud })) });
    expect((await ask('other')).status).toBe(200);
    server.status = 503;
    await update({ jwt: { jwks: server.url, audience: 'api' }, rules });
    expect([(await ask('api')).status, (await ask('other')).status]).toEqual([200, 401]);
    await update({ jwt: { jwks: `${server.url}/moved` }, rules });
    expect(await ask('api')).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
  });

  test('denies at once, with no Retry-After, and spends nothing', async () => {
    const { url, stats } = await startApi();
    const ask = async (claims) => send(`${url}/api/a`, { headers: claims && bearer(await key.sign(claims)) });
    const [missing, expired, banned] = [
      await ask(),
      await ask({ exp: inSeconds(-60) }),
      await ask({ banned: true }),
    ];
    expect(missing.json()).toMatchObject({ status: 401, reason: 'denied' });
    expect(missing.headers['www-authenticate']).toBe('Bearer realm="api"');
    expect(expired.headers['www-authenticate']).toMatch(/^Bearer error="invalid_token".*has expired"$/);
    expect(banned.json()).toMatchObject({ status: 403, reason: 'denied', detail: 'Write to support.' });
    for (const { headers } of [missing, expired, banned]) expect(headers).not.toHaveProperty('retry-after');
    expect(stats().classes.default.refused).toBe(3);
    for (const _ of [1, 2]) expect((await send(`${url}/api/a`, { method: 'OPTIONS' })).status).toBe(200);
  });
});
