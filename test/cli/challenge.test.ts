import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { warningsOf } from '../../src/cli/warnings.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { fileWith, inProcess } from '../support/cli.js';
import { echo, gatewayFor } from '../support/http.js';
import { BROWSER, earnPass } from '../support/puzzles.js';

const SECRET = 'hunter2-hunter2-hunter2';
const POLICY = `
capacity: { concurrency: 2 }
challenge: { after: 2s, secret: ${SECRET} }
classes: { holders: {} }
rules: [{ match: { pass: true }, class: holders }, { match: { path: /health }, exempt: true }]`;
const AS_BROWSER = Object.entries(BROWSER).flatMap(([name, value]) => ['-H', `${name}: ${value}`]);

async function output(...args) {
  const { stdout, stderr } = await inProcess([...args, '--config', fileWith(POLICY)]);
  expect(stdout + stderr).not.toContain('hunter2');
  return stdout;
}

it('check shows the challenge, and not its secret', async () => {
  expect(await output('check')).toMatch(/challenged if it would wait over 2s.*\n.*regular for 7d/);
  expect(JSON.parse(await output('check', '--json'))).toMatchObject({
    challenge: { afterMs: 2000, secrets: 1 },
    warnings: [],
  });
});

it.each([
  [['/', ...AS_BROWSER], /^challenge +if it would wait over 2s/m],
  [['/'], /^challenge +never: it is not a browser/m],
  [['/', '--regular', ...AS_BROWSER], /never: its client is regular/],
  [['/health', ...AS_BROWSER], /never: it is exempt/],
  [['/.fairlane/puzzle'], /never: fairlane answers/],
  [['/', '--pass', '--ip', '192.0.2.9'], /192.0.2.0\/24 > pass=ID\nclass +holders/],
  [['/', '-H', 'Cookie: fairlane-pass=forged'], /^pass +not valid/m],
])('explain %j', async (args, expected) => expect(await output('explain', ...args)).toMatch(expected));

it("explain reads a gateway's pass", async () => {
  const cookie = await earnPass((await gatewayFor(echo, { challenge: { secret: SECRET } })).url);
  expect(
    JSON.parse(await output('explain', '/', '--ip', '192.0.2.9', '-H', `Cookie: ${cookie}`, '--json')),
  ).toMatchObject({
    class: 'holders',
    group: ['127.0.0.0/16', '127.0.0.0/24', expect.stringMatching(/^pass=/)],
    challenge: { pass: 'valid', afterMs: null, sparedAs: 'regular' },
  });
});

const USED = 'rules: [{ match: { regular: false }, cost: 2 }]';
it.each([
  ['rules: [{ match: { pass: true }, cost: 2 }]', ['no-challenge']],
  ['rules: [{ match: { pass: false }, cost: 2 }]', []],
  ['challenge: true', ['idle-challenge']],
  [`challenge: true, ${USED}`, []],
  [`challenge: true, store: { redis: "redis://127.0.0.1" }, ${USED}`, ['no-challenge-secret']],
  [`challenge: { secret: ${SECRET} }, store: { redis: "redis://127.0.0.1" }, ${USED}`, []],
])('%s warns of %j', (fields, codes) => {
  const policy = parsePolicy(parse(`{ capacity: { concurrency: 2 }, ${fields} }`), 'file');
  expect(warningsOf(policy).map(({ code }) => code)).toEqual(codes);
});
