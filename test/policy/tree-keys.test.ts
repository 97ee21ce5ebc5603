import { describe, expect, it } from 'vitest';
import { loadPolicy } from '../../src/config/policy-file.js';
import { unreadKeysWarning } from '../../src/policy/fronts.js';
import { fileWith } from '../support/cli.js';
import { errorsOf } from './errors-of.js';

const reserving = (concurrency, ...reserves) =>
  [
    `capacity: { concurrency: ${concurrency} }`,
    'classes:',
    ...reserves.map((reserve, index) => `  c${index}: { capacity: { reserve: ${reserve} } }`),
  ].join('\n');

describe('a bad group, priority or reserve is one error, with its line and its cure', () => {
  it.each([
    [
      'client:\n  group: [ip, network, header:a, header:b, header:c]',
      /^F:2: client.group: .*at most 4 levels.*remove 1$/,
    ],
    ['rules:\n  - cost: 1\n    group: [ip, ip, ip, ip, ip, ip]', /^F:3: rules\[0\].group: .*remove 2$/],
    [
      'client:\n  group:\n    - network\n    - network:33/48',
      /^F:4: client.group\[1\]: .*at most 32.*network:16\/32$/,
    ],
    ['client: { group: network:24/129 }', /^F:1: client.group: .*at most 128/],
    ['client: { group: [network:16] }', /got "network:16"; give an IPv4 prefix .* as in network:16\/32$/],
    ['client: { group: [network/24] }', /as in network:16\/32$/],
    ['client: { group: [network+header:a] }', /make it a level of its own$/],
    ['client: { group: [x-org] }', /expected network, ip, header:NAME.*got "x-org"$/],
    ['client:\n  key: [network]', /^F:2: client.key\[0\]: .*belongs under group.*client.ipv4Prefix/],
    ['rules: [{ key: network:16/32 }]', /rules\[0\].key: .*belongs under group/],
    ['group: [network]', /^F:1: group: unknown key.*belongs under a policy's client/],
    ['classes:\n  a: { priority: 0.5 }', /^F:2: classes.a.priority: expected a whole number such as 1 or -1/],
    ['classes:\n  a: { priority: high }', /^F:2: .*the highest goes first.*got "high"$/],
    ['rules: [{ priority: 1 }]', /rules\[0\].priority: unknown key.*belongs to a class/],
    ['priorityFloor: 1', /^F:1: priorityFloor: expected a number from 0 to under 1/],
    ['priorityFloor: -0.1', /from 0 to under 1.*got -0.1$/],
    ['priorityFloor: 10%', /got "10%"; write 0.1$/],
    ['priorityFloor: 7%', /write 0.07$/],
    [
      reserving(4, 2, 2, 1),
      /^F:4: classes.c1.capacity.reserve: .* to 4, .* at most 3 in all, or raise capacity.concurrency$/,
    ],
    [reserving('"2"', '"5"'), /^F:3: .* at most 1 in all/],
    [reserving('{ max: 3 }', 3), /^F:3: .*or raise capacity.concurrency.max$/],
    [reserving('unlimited', 1), /^F:3: .*set the top-level capacity.concurrency/],
    [reserving(4, -1), /^F:3: .*a whole number of at least 0/],
    ['classes:\n  a: { capacity: { reserve: 1 } }', /^F:2: .*set the top-level capacity.concurrency/],
    [
      'capacity: { concurrency: 9 }\nclasses:\n  a: { capacity: { reserve: 3, concurrency: 2 } }',
      /^F:3: .*own concurrency of 2.*lower the reserve/,
    ],
    [
      'classes:\n  a: { perClient: { reserve: 1 } }',
      /^F:2: classes.a.perClient.reserve: .*belongs under capacity/,
    ],
    ['classes:\n  a: { reserve: 1 }', /^F:2: .*belongs under capacity/],
    ['limits: [{ rate: 1/s, per: org }]', /per: expected one of client, group/],
    [
      'limits:\n  - { name: a, rate: 1/s }\n  - { name: a, rate: 1/s, per: group }',
      /^F:3: limits\[1\].name: .*per group.*rename one of them$/,
    ],
  ])('%j', (text, message) => expect(errorsOf(text)).toEqual([expect.stringMatching(message)]));
});

it.each([
  reserving(4, 2, 1),
  reserving('auto', 50),
  reserving('{ min: 1, max: 4 }', 3),
  'classes: { a: { capacity: { reserve: 0 } } }',
  'capacity: { concurrency: 2, reserve: 5 }',
  'limits: [{ name: a, rate: 1/s }, { name: a, rate: 1/s, per: client }]',
  'client: { group: [network:0/0, network:32/128, "header: a + cookie:b", ip] }',
])('accepts %j', (text) => expect(errorsOf(text)).toEqual([]));

it('takes a negative priority from the environment', () => {
  const file = fileWith(`classes: { batch: { priority: "\${RANK}" } }`);
  expect(loadPolicy(file, { RANK: '-1' }).classes.batch.priority).toBe(-1);
});

it('warns that createScheduler does not read client.group', () => {
  expect(unreadKeysWarning({ client: { group: 'network' } }, 'createScheduler')).toMatch(/client.group$/);
});
