import { describe, expect, test } from 'vitest';
import { fileWith, inProcess } from '../support/cli.js';
import { inSeconds, jwksServer, signingKey } from '../support/tokens.js';

const key = signingKey('ES256', 'one');
const API = {
  capacity: { concurrency: 4 },
  client: { key: ['claim:sub', 'ip'], group: 'claim:org' },
  classes: { paid: {} },
  rules: [
    { match: { path: '/api/*', verified: false, not: { method: 'OPTIONS' } }, deny: 401 },
    { match: { claim: { plan: 'paid' } }, class: 'paid' },
  ],
};
const run = (policy, command, ...args) =>
  inProcess([command, ...args, '--config', fileWith(JSON.stringify({ ...API, ...policy }))]);
const json = async (...args) => JSON.parse((await run(...args, '--json')).stdout);
const showing = async (claims) => ['-H', `Authorization: Bearer ${await key.sign(claims)}`];

describe('explain', () => {
  test("shows a token's claims as text, and fetches keys only for a token", async () => {
    const server = await jwksServer(key);
    const policy = { jwt: { jwks: server.url } };
    expect(await json(policy, 'explain', '/api/a')).toMatchObject({
      jwt: { claims: null, failure: null },
      denial: { status: 401 },
    });
    expect(server.fetches).toBe(0);
    const header = await showing({ sub: 'ada', plan: 'paid', '\x1b[2J': '\x9b\u202e' });
    const { stdout } = await run(policy, 'explain', '/api/a', ...header);
    expect(stdout).toMatch(/token +verified\n.*sub: "ada".*client +claim:sub=ada.*class +paid/s);
    expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{C}/u);
  });

  test('says why a token failed, and what is denied', async () => {
    const header = await showing({ exp: inSeconds(-60) });
    const { stdout } = await run({ jwt: { key: key.pem } }, 'explain', '/api/a', ...header);
    expect(stdout).toMatch(/not accepted: it has expired.*not \(method\).*denied +401 This request needs/s);
  });

  test('says when the keys cannot be fetched', async () => {
    const server = Object.assign(await jwksServer(key), { status: 404 });
    const { stderr } = await run({ jwt: { jwks: server.url } }, 'explain', '/', ...(await showing({})));
    expect(stderr).toContain('the server answered 404');
  });
});

describe('check', () => {
  test('shows jwt and deny, and never a secret', async () => {
    const { stdout } = await run({ jwt: { secret: 'hunter2' }, dryRun: true }, 'check');
    expect(stdout).toContain('verified with jwt.secret');
    expect(stdout).toContain('rules[0]: 401, by path and verified and not (method)');
    expect(stdout).toMatch(/under 32 bytes.*still enforced/s);
    expect(stdout).not.toContain('hunter2');
  });

  test('finds a bad key file', async () => {
    const { code, stderr } = await run({ jwt: { key: fileWith('{}', 'k.pem') } }, 'check');
    expect(code).not.toBe(0);
    expect(stderr).toContain('k.pem: there is no PEM key');
  });

  test('fetches nothing', async () => {
    const server = await jwksServer(key);
    const report = await json({ jwt: { jwks: `${server.url}/keys?key=hunter2`, audience: 'api' } }, 'check');
    expect(report).toMatchObject({ jwt: { keys: `the keys at ${server.url}/keys` }, warnings: [] });
    expect(server.fetches).toBe(0);
  });
});

test("a scenario's clients have claims, and those without are denied, with no keys fetched", async () => {
  const server = await jwksServer(key);
  const sender = { rate: '10/s', arrivals: 'even', request: { path: '/api/a' } };
  const clients = [
    { name: 'ada', claims: { plan: 'paid', org: { id: 7 } }, ...sender },
    { name: 'nobody', ...sender },
  ];
  const scenario = fileWith(JSON.stringify({ duration: '1s', clients }), 'scenario.yaml');
  expect(await json({ jwt: { jwks: server.url } }, 'simulate', scenario)).toMatchObject({
    classes: { paid: { served: 10 }, default: { served: 0, refused: 10 } },
    refusals: { denied: 10 },
  });
  expect(server.fetches).toBe(0);
});

describe('replay', () => {
  const jwt = { key: 'absent.pem' };
  const combined = (path) => `192.0.2.1 - - [29/Jan/2025:13:05:09 +0000] "GET ${path} HTTP/1.1" 200 5\n`;
  const own = (fields) =>
    `${JSON.stringify({ msg: 'request', time: '2025-01-29T13:05:09.250Z', ip: '192.0.2.1', path: '/api/a', ...fields })}\n`;

  test.each([
    [[{ match: { verified: false }, deny: 401 }]],
    [[{ match: { not: { client: 'ada' } }, deny: 403 }]],
    [[{ match: { not: { claim: { scope: 'api' } } }, deny: 403 }]],
    [[{ match: { claim: { scope: 'api' } }, deny: false }, { deny: 403 }]],
  ])('applies the denials that a log can show, and not %j', async (byToken) => {
    const rules = [{ match: { path: '/admin' }, deny: 403 }, ...byToken];
    const log = fileWith(['/a', '/b', '/admin'].map(combined).join(''), 'access.log');
    const report = await json({ jwt, rules }, 'replay', log);
    expect(report).toMatchObject({ classes: { default: { served: 2 } }, refusals: { denied: 1 } });
    expect(report.notices.join('\n')).toContain(`The deny of rules[${byToken.length}] depends on a token`);
    expect(report.notices.join('\n')).toContain('needs the claim sub');
  });

  test("keeps the clients, classes and denials of fairlane's own log", async () => {
    const rules = [...API.rules, { match: { verified: true, not: { client: 'ada' } }, class: 'others' }];
    const lines = [
      { client: 'claim:sub=ada', class: 'default', outcome: 'served' },
      { client: 'claim:sub=bob', class: 'default', outcome: 'served' },
      { client: 'claim:sub=cy', class: 'paid', outcome: 'served' },
      { client: '192.0.2.1', class: 'default', outcome: 'denied' },
    ];
    const log = fileWith(lines.map(own).join(''), 'access.log');
    expect(await json({ jwt, rules, classes: { paid: {}, others: {} } }, 'replay', log)).toMatchObject({
      classes: { default: { served: 1, refused: 1 }, others: { served: 1 }, paid: { served: 1 } },
      refusals: { denied: 1 },
    });
  });
});
