import { expect, it } from 'vitest';
import { kindOf } from '../../src/http/kind.js';
import { judgeBy } from '../support/rules.js';

it.each([
  ['/', ['/', 'http://a.example']],
  ['/items', ['/items', '/items/']],
  ['/items/*', ['/items/17', '/items/99/', '/items/blue-suede-shoes', `/items/${'a1'.repeat(20)}`]],
  ['/items/*', ['/items/123e4567-e89b-12d3-a456-426614174000', 'https://a.example/items/1']],
  ['/reports/*', ['/reports/1']],
  ['/items/*/export', ['/items/17/export']],
  ['/api/v1/sales-report', ['/api/v1/sales-report']],
  ['/blog/*', ['/blog/2024/05/a-title', '/blog/2024/05/06/07/a-title']],
  ['/wiki/*', ['/wiki/Any_Title', '/wiki/Paris', '/wiki/AC/DC', '/wiki/K%C3%B6ln']],
  ['/w/index.php?history', ['/w/index.php?title=Paris&action=history']],
  ['/static/*.css', ['/static/gitweb.css', '/static/main.3f9a.CSS']],
  ['/?blame', ['/?p=x.git;a=blame', '/?a=blame;p=y.git;f=a.c']],
  ['/?', ['/?p=x.git', '/?s=anything']],
  ['/*/commit?', ['/x.git/commit/?id=1f', '/y.git/commit/?id=2e']],
])('%s is the shape of %j', (shape, targets) => {
  for (const target of targets) expect(kindOf('GET', target)).toBe(`GET ${shape}`);
});

it('keeps a kind short, whatever is sent', () => {
  for (const part of ['a', '/abcdefghijklmnopqrstuvwx', '/', '.a', '?a=b'])
    expect(kindOf('M'.repeat(999), `/${part.repeat(3000)}`).length).toBeLessThan(150);
});

it.each([
  [{}, undefined],
  [{ fairness: 'time' }, 'POST /items/*'],
  [{ capacity: { concurrency: 'auto' } }, 'POST /items/*'],
])('under %j a verdict has the kind %s', (policy, kind) => {
  expect(judgeBy(policy)({ method: 'POST', url: '/items/1' }).kind).toBe(kind);
});
