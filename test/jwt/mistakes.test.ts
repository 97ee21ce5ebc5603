import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { writeOut } from '../../src/cli/tune/out.js';
import { warningsOf } from '../../src/cli/warnings.js';
import { keysOfJwks, keysOfPem } from '../../src/http/jwt/key-formats.js';
import { verify } from '../../src/http/jwt/verifier.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { fileWith, scratch } from '../support/cli.js';
import { keyPair } from '../support/key-pair.js';
import { signingKey } from '../support/tokens.js';

const key = signingKey('RS256');
const weak = keyPair('rsa', { modulusLength: 1024 }).publicKey;
const setOf = (...keys) => JSON.stringify({ keys });
const subjectBy = async (keys) =>
  (await verify(await key.sign({ sub: 'ada' }), keys, { from: '' })).claims?.sub;

test.each([' ', '\\n', '\\r\\n', '\n\n  ', ''])(
  'a PEM key is read with %j for its line breaks',
  async (end) => {
    expect(await subjectBy(keysOfPem(key.pem.replaceAll('\n', end)))).toBe('ada');
  },
);

test('a set may have keys for other uses, and of unknown kinds', async () => {
  const others = [{ ...signingKey('RS256').jwk, use: 'enc' }, { kty: 'AKP' }];
  expect(await subjectBy(keysOfJwks(setOf(...others, key.jwk)))).toBe('ada');
});

test('keys that could verify no token are refused when they are read', () => {
  expect(() => keysOfPem(`${weak.export({ type: 'spki', format: 'pem' })}`)).toThrow('2048 bits');
  expect(() => keysOfJwks(setOf(key.privateKey.export({ format: 'jwk' })))).toThrow('private key');
  for (const jwk of [weak.export({ format: 'jwk' }), { kty: 'oct', k: 'YQ' }, { kty: 'RSA' }, null])
    expect(() => keysOfJwks(setOf(jwk))).toThrow('none of its keys');
});

test('a URL with only a password is refused, since an error of fetch would repeat it', () => {
  expect(() => parsePolicy({ jwt: { jwks: 'https://:pw@id.example/k' } })).toThrow(
    'leave out the credentials',
  );
});

test.each([
  [{ jwt: { jwks: 'http://id.example/k' } }, ['jwks-over-http', 'no-audience']],
  [{ jwt: { jwks: 'http://127.0.0.1.example/k', audience: 'a' } }, ['jwks-over-http']],
  [{ jwt: { jwks: 'http://[::1]:81/k', audience: 'a' } }, []],
  [{ jwt: { secret: ['x'.repeat(32), 'x'.repeat(31)] } }, ['short-secret']],
  [{ jwt: { secret: 'x'.repeat(32) } }, []],
  [{ rules: [{ match: { not: { pass: true } }, cost: 2 }] }, ['no-challenge']],
  [{ challenge: true, rules: [{ match: { not: { regular: true } }, cost: 2 }] }, []],
])('%j is warned of as %j', (policy, codes) => {
  const warnings = warningsOf(parsePolicy({ capacity: { concurrency: 1 }, ...policy }));
  expect(warnings.map(({ code }) => code)).toEqual(codes);
});

test('tune names the key file, and an address file under not, that its copy would not find', () => {
  const log = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const config = fileWith(
    'jwt: { key: k.pem }\nrules: [{ match: { not: { ip: { file: a.txt } } }, deny: 403 }]\n',
  );
  writeOut(join(scratch(), 'out.yaml'), config, {});
  expect(log.mock.calls.join('\n')).toMatch(/"a.txt" relative to itself.*"k.pem" relative to itself/s);
});
