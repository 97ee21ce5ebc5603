import { renameSync, rmSync, truncateSync } from 'node:fs';
import { dirname } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { AddressSet } from '../../src/http/address-table.js';
import { anyPattern } from '../../src/http/conditions.js';
import { fileWith } from '../support/cli.js';
import { eventually } from '../support/http.js';
import { judgeBy } from '../support/rules.js';

const urls = (...all) => all.map((url) => ({ url }));
const having = (name, ...values) => values.map((value) => ({ headers: { [name]: value } }));
const peers = (...all) => all.map((peer) => ({ peer }));

describe('a match', () => {
  it.each([
    [
      { path: '/a/b' },
      urls('/a//b', '/A/b/', '/%61/b', '/a/x/%2e%2E/./b?q', 'http://h/a/b'),
      urls('/a/bc', '/a%2Fb', '/%zz', '*'),
    ],
    [{ path: '/api/*' }, urls('/api', '/api/a/b'), urls('/apis')],
    [{ path: ['*.php', '/Café'] }, urls('//xmlrpc.php', '/CAF%C3%89'), urls('/aphp')],
    [{ path: '/' }, urls('/', '//', '/a/..', '/?a'), urls('/a')],
    [{ method: ['get', 'PUT'] }, [{ method: 'GET' }, { method: 'PUT' }], [{ method: 'HEAD' }]],
    [
      { host: ['*.Example.com', '[::1]'] },
      having('host', 'a.EXAMPLE.com:80', 'a.example.com.', '[::1]:80'),
      having('host', 'example.com', undefined),
    ],
    [{ header: { 'X-A': 'p*d' } }, having('x-a', 'paid', 'pd'), having('x-a', 'Paid', undefined)],
    [{ header: { a: true, b: false } }, having('a', ''), [{}, { headers: { a: '1', b: '1' } }]],
    [
      { query: { action: 'rss' } },
      urls('/?action=%72ss', '/?action=a&action=rss'),
      urls('/?action=rss2', '/#?action=rss'),
    ],
    [{ cookie: { plan: true } }, having('cookie', 'a=1;plan=x'), having('cookie', 'myplan=x', 'a=plan')],
    [{ userAgent: 'feed' }, having('user-agent', 'A FeedReader'), having('user-agent', 'curl', undefined)],
    [
      { crawler: 'ai' },
      having('user-agent', 'x gptbot/1'),
      having('user-agent', 'Googlebot', 'curl/8', 'git/2.39', undefined),
    ],
    [
      { ip: ['192.0.2.0/25', '2001:db8::/32'] },
      peers('192.0.2.127', '::ffff:192.0.2.1', '2001:db8:f::1'),
      peers('192.0.2.128', '2001:db9::', ''),
    ],
    [{ regular: true }, [{ isRegular: true }], [{}]],
    [{ regular: false }, [{}, { isNew: true }], [{ isRegular: true }]],
    [{ newcomer: true }, [{ isNew: true }], [{}]],
    [{ newcomer: false, path: '/a' }, urls('/a'), [{ url: '/a', isNew: true }, {}]],
  ])('on %j', (match, hits, misses) => {
    const judge = judgeBy({ rules: [{ match, cost: 2 }] });
    expect(hits.filter((request) => judge(request).cost !== 2)).toEqual([]);
    expect(misses.filter((request) => judge(request).cost === 2)).toEqual([]);
  });

  it('reads * as a regular expression reads .*', () => {
    const over = (letters) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });
    const agrees = (pattern, text) =>
      anyPattern([pattern])(text) === new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(text);
    fc.assert(fc.property(over('ab*'), over('ab'), agrees), { seed: 1, numRuns: 2000 });
  });

  it('finds an address among overlapping ranges as a scan would', () => {
    const byte = fc.integer({ min: 0, max: 255 });
    const agrees = (ranges, n) =>
      new AddressSet(ranges.map(([first, free]) => ({ address: `192.0.2.${first}`, bits: 32 - free }))).has(
        `192.0.2.${n}`,
      ) === ranges.some(([first, free]) => first >> free === n >> free);
    fc.assert(fc.property(fc.array(fc.tuple(byte, fc.nat(6))), byte, agrees), { seed: 1, numRuns: 1000 });
  });
});

describe('rules', () => {
  it('all apply: the first to give a setting wins, and limits add up', () => {
    const judge = judgeBy({
      classes: { a: {}, b: {} },
      rules: [
        { match: { path: '/x' }, cost: 0, limits: '1/s' },
        { match: { path: '/y' }, class: 'b' },
        { class: 'a', cost: 9, limits: '2/s', holdStreams: true },
        { class: 'b', key: 'query:u', limits: '3/s' },
      ],
    });
    const verdict = judge({ url: '/x?u=me' });
    expect(verdict).toMatchObject({
      client: 'query:u=me',
      class: 'a',
      cost: 0,
      holdStreams: true,
      rules: [0, 2, 3],
    });
    expect(verdict.limits.map(({ amount }) => amount)).toEqual([1, 2, 3]);
  });

  it('name their limits by their match, without showing it, whatever the order or the amount', () => {
    const nameUnder = (...rules) =>
      judgeBy({ rules })({ url: '/a', headers: { k: 'hunter2' } }).limits[0].name;
    const name = nameUnder({ match: { path: ['/a', '/b'], header: { k: 'hunter2' } }, limits: '1/min' });
    expect(name).toMatch(/^rule-[\da-f]{8}-1min$/);
    expect(
      nameUnder({ cost: 2 }, { match: { header: { k: 'hunter2' }, path: ['/b', '/a'] }, limits: '9/min' }),
    ).toBe(name);
  });

  it.each([
    ['/health', true],
    ['/health?deep', true],
    ['/static/a.css', true],
    ['/static/private', false],
    ...[
      '/Health',
      '/health/',
      '/admin/../health',
      '/static/../admin',
      '/static/..%2fadmin',
      '/static/%2e.;/admin',
    ].map((url) => [url, false]),
  ])('exempt %s: %s', (url, exempt) => {
    const rules = [
      { match: { path: '/static/private' }, exempt: false },
      { match: { path: ['/health', '/static/*'] }, exempt: true },
    ];
    expect(judgeBy({ rules })({ url }).exempt).toBe(exempt);
  });
});

describe('an address file', () => {
  const policyFor = (file) => ({ rules: [{ match: { ip: { file } }, cost: 2 }] });
  const TEXT = '# exits\r\n\r\n  192.0.2.1 ; one\r\n2001:db8::/32\t# more\r\n';

  it.each([
    ['UTF-8', TEXT],
    ['UTF-8 with a BOM', `\ufeff${TEXT}`],
    ['UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
  ])('is read in %s', (_, content) => {
    const judge = judgeBy(policyFor(fileWith(content, 'exits.txt')));
    expect(peers('192.0.2.1', '2001:db8::5', '192.0.2.2').map((request) => judge(request).cost)).toEqual([
      2, 2, 1,
    ]);
  });

  it('is refused with the line of each bad entry', () => {
    expect(() => judgeBy(policyFor(fileWith('192.0.2.1\n192.0.2.300\n10.0.0.0/33', 'exits.txt')))).toThrow(
      /exits.txt:2: expected one address.*"192.0.2.300"\n.*exits.txt:3/,
    );
  });

  it('is read again when it is replaced, and kept when it is emptied or goes missing', async () => {
    const [file, problems] = [fileWith('192.0.2.1', 'exits.txt'), []];
    const judge = judgeBy(policyFor(file), (error) => problems.push(error.message));
    renameSync(fileWith('192.0.2.22', 'new.txt', dirname(file)), file);
    await eventually(() => expect(judge({ peer: '192.0.2.22' }).cost).toBe(2));
    truncateSync(file);
    await eventually(() => expect(problems[0]).toMatch(/is empty/));
    rmSync(file);
    await eventually(() => expect(problems[1]).toMatch(/no such file/));
    expect(peers('192.0.2.1', '192.0.2.22').map((request) => judge(request).cost)).toEqual([1, 2]);
  });
});
