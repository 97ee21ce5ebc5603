import fc from 'fast-check';
import { expect, it } from 'vitest';
import { fingerprint } from '../../src/http/identity.js';
import { judgeBy } from '../support/rules.js';

const one = fc.constantFrom;
const some = (...values) => fc.uniqueArray(one(...values), { minLength: 1, maxLength: 2 });
const field = (name) =>
  some('a', 'ab', 'a*', '*b', '*a*b*', '*', true, false).map((wanted) => ({ [name]: wanted }));
const conditions = {
  path: some('/', '/a', '/a/*', '/A/b', '/*/b', '/*.css', '/*', '/é/*'),
  host: some('a.example', '*.example', 'B.example.'),
  header: field('X-Plan'),
  query: field('q'),
  cookie: field('c'),
  userAgent: some('Fox', 'x*', 'curl'),
  ip: some('10.0.0.0/7', '10.1.2.3', '::/0', '2001:db8::/33', '0.0.0.0/0'),
  client: some('k1', 'Bearer k2', '10.1.2.3', fingerprint('k2')),
};
const match = fc
  .tuple(fc.record(conditions), some(...Object.keys(conditions)))
  .map(([all, names]) => Object.fromEntries(names.map((name) => [name, all[name]])));
const rule = fc
  .tuple(match, one({ cost: 2 }, { deny: 403 }))
  .map(([match, effect]) => ({ match, ...effect }));
const request = fc.record({
  url: fc
    .tuple(
      one('/', '/a', '/a/', '/a/B', '/x/../a', '/a%2fb', '/a;x/b', '/s.css', '/%c3%a9'),
      one('', '?q=a', '?q=&q=cab'),
    )
    .map((parts) => parts.join('')),
  peer: one('10.1.2.3', '11.255.0.1', '12.0.0.1', '2001:db8::1', '2001:db8:8000::1'),
  headers: fc.record(
    {
      host: one('a.example:80', 'b.example', 'other'),
      'x-plan': one('', 'a', 'ab', 'cabc'),
      cookie: one('c=a', 'c=x; c=b'),
      'user-agent': one('Firefox', 'x*y'),
      authorization: one('k1', 'Bearer k2'),
    },
    { requiredKeys: [] },
  ),
});

it('matches among many rules just those that match alone', () => {
  const client = { key: ['header:authorization'] };
  const agree = (rules, requests) => {
    const together = judgeBy({ client, rules });
    const alone = rules.map((rule) => judgeBy({ client, rules: [rule] }));
    for (const request of requests)
      expect(together(request).rules).toEqual(
        [...alone.keys()].filter((at) => alone[at](request).rules.length > 0),
      );
  };
  const many = (item, length) => fc.array(item, { minLength: length, maxLength: length });
  fc.assert(fc.property(many(rule, 30), many(request, 60), agree), { seed: 1, numRuns: 15 });
});

it('takes the client from the first of many rules that names one', () => {
  const rules = Array.from({ length: 50 }, (_, n) => ({
    match: { path: `/t${49 - n}*` },
    client: `t${49 - n}`,
  }));
  const judge = judgeBy({ rules: [...rules, { match: { client: 't12' }, cost: 5 }] });
  expect(judge({ url: '/t12/a' })).toMatchObject({ client: 't12', cost: 5, rules: [37, 48, 50] });
});
