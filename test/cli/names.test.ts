import { expect, test } from 'vitest';
import { formatTable } from '../../src/cli/output/table.js';
import { printable } from '../../src/policy/problems.js';
import { gatewayWithAdmin } from '../admin/harness.js';
import { fileWith, inProcess } from '../support/cli.js';
import { send } from '../support/http.js';
import { utf8 } from '../support/wire.js';

test('a table aligns names by the columns that they take', () => {
  const rows = ['abcdef', '研究团', 'dev 👨‍💻', 'cafe\u0301 1', '한글'].map((name) => [name, '1']);
  const table = formatTable([{ title: 'name', align: 'left' }, { title: 'n' }], rows, (_, text) => text);
  expect(table.split('\n').slice(2)).toEqual([
    'abcdef  1',
    '研究团  1',
    'dev 👨‍💻  1',
    'cafe\u0301 1  1',
    '한글    1',
  ]);
});

test('an invisible character that joins nothing is still escaped', () => {
  expect(printable('a\u200db\u202e')).toBe('a\\u{200d}b\\u{202e}');
});

test("a scenario's client may be named with a joined emoji", async () => {
  const scenario = fileWith(
    'duration: 1s\nbackend: { slots: 1 }\nclients: [{ name: dev 👨‍💻, rate: 1/s, work: 1ms }]',
  );
  expect((await inProcess(['simulate', scenario])).stdout).toContain('dev 👨‍💻');
});

test.each([
  [{ 'x-client': utf8('チーム') }, 'チーム'],
  [{ cookie: utf8('id=voilà') }, 'voilà'],
])('the client %j is found by its listed key and by its name', async (headers, name) => {
  const gateway = await gatewayWithAdmin({
    client: { key: ['header:x-client', 'cookie:id'] },
    limits: ['1/h'],
  });
  for (const _ of [1, 2]) await send(gateway.url, { headers });
  const [{ client }] = (await gateway.ask('/api/clients?limited=true')).json().clients;
  for (const text of [client, ` ${name}\u00a0`]) {
    const found = await gateway.ask(`/api/clients?client=${encodeURIComponent(text)}`);
    expect(found.json().clients).toMatchObject([{ client }]);
  }
});
