import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { fileWith, ROOT } from '../support/cli.js';
import { deadUrl } from '../support/http.js';
import { promtool } from '../support/metrics.js';
import { gatewayWithAdmin } from './harness.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const found = (text, pattern) => [...new Set(text.match(pattern))];

async function scrape() {
  const capacity = { rate: '1/s' };
  const store = { redis: (await deadUrl()).replace('http', 'redis') };
  const { ask } = await gatewayWithAdmin({ capacity, store, classes: { paid: { capacity } } });
  return (await ask('/metrics')).text;
}

it.each(['examples/alerts.yaml', 'examples/grafana.json', 'docs/monitoring.md'])(
  '%s uses only metrics and outcomes that exist',
  async (path) => {
    const [text, metrics] = [read(path), await scrape()];
    const names = found(text, /fairlane_\w+/g);
    const outcomes = found(text, /(?<=outcome=~?\\?")[\w|-]+/g).flatMap((list) => list.split('|'));
    expect(Math.min(names.length, outcomes.length)).toBeGreaterThan(0);
    expect(found(metrics, /fairlane_\w+/g)).toEqual(expect.arrayContaining(names));
    expect(found(metrics, /(?<=outcome=")[\w-]+/g)).toEqual(expect.arrayContaining(outcomes));
  },
);

it('documents every metric', async () => {
  const documented = found(read('docs/monitoring.md'), /(?<=^\| `)fairlane_\w+/gm);
  expect(documented.sort()).toEqual(found(await scrape(), /(?<=^# TYPE )\w+/gm).sort());
});

it('has alert rules that promtool accepts', (context) => {
  const { status, output } = promtool(context, ['check', 'rules', '--lint-fatal', 'examples/alerts.yaml']);
  expect(status, output).toBe(0);
});

it('has alerts that fire when they should, and only then', (context) => {
  const cases = 'test/admin/alerts.promtool.yaml';
  const { status, output } = promtool(context, ['test', 'rules', cases]);
  expect(status, output).toBe(0);
  const alerts = parse(read('examples/alerts.yaml')).groups[0].rules.map(({ alert }) => alert);
  expect(found(read(cases), /Fairlane\w+/g)).toEqual(alerts);
});

it('has a Grafana dashboard whose queries are valid PromQL', (context) => {
  const queries = JSON.parse(read('examples/grafana.json')).panels.flatMap(({ targets }) => targets);
  const rules = queries.map(({ expr }, index) => ({
    record: `query${index}`,
    expr: expr.replaceAll('$__rate_interval', '1m'),
  }));
  const file = fileWith(JSON.stringify({ groups: [{ name: 'panels', rules }] }));
  expect(promtool(context, ['check', 'rules', file]).output).toContain(
    `SUCCESS: ${rules.length} rules found`,
  );
});
