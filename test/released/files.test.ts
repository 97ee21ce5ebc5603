import { readdirSync, readFileSync } from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { expectNoneLost, fileOf, fixture, json, policyFile, released } from './harness.js';

const env = {
  ...process.env,
  ADMIN_TOKEN: 'secret',
  RESEARCH_KEY_1: 'r1',
  RESEARCH_KEY_2: 'r2',
  SUPPORT_KEY_1: 's1',
  SUPPORT_KEY_2: 's2',
};
const POLICIES = readdirSync(fixture('policies')).filter((name) => !name.endsWith('.txt'));
const schema = JSON.parse(readFileSync(fileOf('./policy.schema.json'), 'utf8'));

/** A command's answer without its wording, and without the last digits of its numbers. */
function meaningOf(answer) {
  const keep = (key, value) => {
    if (['description', 'warnings', 'where'].includes(key)) return undefined;
    if (key === 'caps') return value.flatMap((cap) => cap.match(/\d+/g));
    return typeof value === 'number' && !Number.isInteger(value) ? Number(value.toFixed(4)) : value;
  };
  return JSON.parse(JSON.stringify(answer, keep));
}

const headers = (...lines) => lines.flatMap((line) => ['-H', line]);
const SEARCH = ['http://a.example.com/search/all?q=1', '-X', 'POST', '--ip', '192.0.2.10'];
const ACME = headers('x-api-key: acme', 'x-plan: paid', 'user-agent: curl/8');

/** Requests that meet each policy's rules and sources of keys, and some that just miss them. */
const REQUESTS = {
  'crawlers.yaml': [['/', ...headers('user-agent: GPTBot')]],
  'every-key.yaml': [
    [...SEARCH, ...ACME],
    [...SEARCH, ...ACME, '--newcomer'],
    ['/', ...headers('cookie: session=abc')],
    ['/?user=ann'],
    ['/', '--ip', '2001:db8:1:2::3', ...headers('x-app: shop')],
    ['/', '--ip', '10.1.1.1', ...headers('x-real-ip: 203.0.113.9')],
    ['/', ...headers('user-agent: Googlebot/2.1')],
    ['/feed?reader=bob'],
    ['/health'],
  ],
  'feed-bytes.yaml': [['/cgi?action=rss']],
  'feed.yaml': [['/cgi?action=rss&username=ann', '--ip', '192.0.2.10']],
  'language-model.yaml': [['/v1/chat', '-X', 'POST', ...headers('authorization: Bearer s2')]],
  'noisy-tenants.yaml': [['/', '--newcomer', ...headers('x-key: a')]],
  'saas.yaml': [['/v1/reports', '-X', 'POST', ...headers('x-api-key: example-pro-key-1')]],
  'starter.yaml': [['/'], ['/', '--newcomer'], ['/', ...headers('user-agent: GPTBot')]],
  'tenants.yaml': [['/', ...headers('x-plan: paid')]],
  'tuning.yaml': [['/checkout']],
};

describe('policies', () => {
  it.each(POLICIES)('%s keeps its classes and limits, and treats requests as it did', async (name) => {
    const run = async (args) => meaningOf(await json([...args, '-c', fixture(`policies/${name}`)], { env }));
    const observed = { check: await run(['check']), explain: [] };
    for (const request of REQUESTS[name] ?? []) observed.explain.push(await run(['explain', ...request]));
    const expected = released(`policy-${name.replace('.yaml', '').replace('.', '-')}.json`, observed);
    expect(observed).toMatchObject(expected);
    expect(Object.keys(observed.check.classes)).toEqual(Object.keys(expected.check.classes));
  });

  it('are all valid under the JSON Schema', () => {
    const isValid = new Ajv2020({ strict: false }).compile({ ...schema, $schema: undefined });
    const read = (name) => parse(readFileSync(fixture(`policies/${name}`), 'utf8'));
    expect(POLICIES.filter((name) => !isValid(read(name)))).toEqual([]);
    expect(isValid({ capacity: { concurency: 4 } })).toBe(false);
  });

  it('keep every key of the JSON Schema, with its types and choices', () => {
    const accepted = {};
    const visit = (node, path) => {
      const target = node.$ref
        ?.split('/')
        .slice(1)
        .reduce((parent, key) => parent[key], schema);
      accepted[path] = [...new Set([accepted[path] ?? [], node.type ?? [], node.enum ?? []].flat())];
      // A list's items are recorded under the list's own path, since one item may stand for a list.
      for (const other of [target, node.items, node.anyOf, node.oneOf].flat()) if (other) visit(other, path);
      for (const [key, inner] of Object.entries(node.properties ?? {})) visit(inner, `${path}.${key}`);
      if (typeof node.additionalProperties === 'object') visit(node.additionalProperties, `${path}.*`);
    };
    visit(schema, 'policy');
    expectNoneLost('schema.json', accepted);
  });
});

describe('scenarios', () => {
  // This policy holds nothing back, so the figures depend on the scenario and not on the scheduler.
  const open = {
    classes: { paid: {}, reports: {} },
    rules: [{ match: { method: 'POST', path: '/reports', header: { 'x-plan': 'paid' } }, class: 'reports' }],
  };

  it.each(readdirSync(fixture('scenarios')))('%s sends the traffic that it did', async (name) => {
    const { duration, seed, groups, classes, backend } = await json([
      'simulate',
      fixture(`scenarios/${name}`),
      '-c',
      policyFile(open),
    ]);
    const sentBy = (rows) => Object.fromEntries(Object.entries(rows).map(([key, { sent }]) => [key, sent]));
    const observed = { duration, seed, groups: sentBy(groups), classes: sentBy(classes), busy: backend.busy };
    const expected = released(`scenario-${name.replace('.yaml', '')}.json`, observed);

    expect(observed).toMatchObject({ duration: expected.duration, seed: expected.seed });
    expect(Math.abs(observed.busy - expected.busy)).toBeLessThan(0.15 * expected.busy);
    for (const kind of ['groups', 'classes']) {
      for (const [key, sent] of Object.entries(expected[kind])) {
        // Other random numbers may move a count by a few standard deviations.
        expect(Math.abs(observed[kind][key] - sent), key).toBeLessThanOrEqual(
          0.1 * sent + 4 * Math.sqrt(sent),
        );
      }
    }
  });
});

it('replays a CSV trace with its times, clients, classes, costs and work', async () => {
  const policy = policyFile({ classes: { paid: {} }, limits: ['10/h'] });
  expect(await json(['replay', fixture('traces/trace.csv'), '-c', policy])).toMatchObject({
    lines: 6,
    skipped: 0,
    clientCount: { seen: 3, refused: 1 },
    refusals: { 'limit all-1h': 1 },
    classes: {
      default: { sent: 3, served: 3 },
      paid: { sent: 3, served: 2, refused: 1, p99: expect.toSatisfy((ms) => Math.abs(ms - 850) < 40) },
    },
  });
});
