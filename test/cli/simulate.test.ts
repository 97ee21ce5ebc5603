import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fairlane, fileWith, scratch } from '../support/cli.js';

const flood = ['simulate', 'examples/scenarios/flood.yaml', '--config', 'examples/noisy-tenants.yaml'];

test('prints tables, or JSON that --seed changes', async () => {
  const [text, json, reseeded] = await Promise.all(
    [['--compare'], ['--compare', '--json'], ['--seed', '2', '--json']].map((more) =>
      fairlane([...flood, ...more]),
    ),
  );
  expect(text.stdout).toMatch(/^victim +\d+ +100% /m);
  expect(text.stdout).toMatch(/fairlane +nothing +fifo +global-limit +client-limits/);
  expect(text.stdout).toMatch(/^backend useful +9\d/m);
  const { groups, compare, backend } = JSON.parse(json.stdout);
  expect(backend.busy).toBeGreaterThan(0.9);
  expect(compare.nothing.groups.victim.sent).toBe(groups.victim.sent);
  expect(JSON.parse(reseeded.stdout).groups.victim.sent).not.toBe(groups.victim.sent);
});

test('the page stands alone, and names in it stay text', async () => {
  const name = '<img src=x onerror=alert(1)>';
  const scenario = fileWith(`duration: 1s\nclients: [{ name: "${name}", class: "${name}", rate: 50/s }]`);
  const page = join(scratch(), 'out.html');
  await fairlane(['simulate', scenario, '-c', fileWith(`classes: { "${name}": {} }`), '--html', page]);
  const html = readFileSync(page, 'utf8');
  expect(html.match(/<svg/g)).toHaveLength(4);
  expect(html).toContain('img src=x onerror');
  expect(html).not.toMatch(/<img|<script|https?:|NaN|Infinity/);
});

test('--html does not overwrite what is not a page', async () => {
  const log = fileWith('precious', 'access.log');
  expect(await fairlane([...flood, '--html', log])).toMatchObject({ code: 2, stdout: '' });
  expect(readFileSync(log, 'utf8')).toBe('precious');
});

test('names every fault of a scenario, with its line', async () => {
  const file = fileWith(`duration: 30
clients:
  - { name: a, rate: 5/s, class: gold, wrok: 1ms }
  - { name: a, think: 1s }
`);
  const { code, stderr } = await fairlane(['simulate', file]);
  expect(code).toBe(2);
  for (const part of [
    ':1: duration: expected a duration',
    'no class called "gold"',
    'did you mean "work"',
    ':4: clients[1]: give either rate',
    'called "a" too',
    'think: has no effect',
  ]) {
    expect(stderr).toContain(part);
  }
});
