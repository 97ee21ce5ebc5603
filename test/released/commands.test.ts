import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { fileWith, scratch } from '../support/cli.js';
import { expectNoneLost, fairlane, fixture, json, policyFile, shapeOf } from './harness.js';

// Each test starts the command many times.
vi.setConfig({ testTimeout: 120_000 });

const COMMANDS = ['', 'demo', 'serve', 'init', 'check', 'explain', 'simulate', 'replay', 'tune'];

/** The flags in a command's help: each long one, its short form, whether it needs a value, and its choices. */
function flagsIn(help) {
  return help.split(/\n(?= {2}-)/).flatMap((option) => {
    const [, short, long, value] = /^ {2}(?:(-\w), )?(--[\w-]+)( <)?/.exec(option) ?? [];
    if (long === undefined) return [];
    const choices = /\(choices:([^)]+)\)/.exec(option)?.[1].match(/[\w-]+/g) ?? [];
    return [
      value ? `${long} VALUE` : long,
      ...(short ? [`${short} is ${long}`] : []),
      ...choices.map((choice) => `${long} ${choice}`),
    ];
  });
}

it('has every released command and flag', async () => {
  const flags = {};
  for (const command of COMMANDS)
    flags[`fairlane ${command}`.trim()] = flagsIn(await fairlane([command, '--help'].filter(Boolean)));
  expectNoneLost('flags.json', flags);
});

it('writes the released files, and prints the released keys with --json', async () => {
  const cwd = scratch();
  const policy = policyFile({ capacity: { concurrency: 2 }, classes: { paid: {} }, limits: ['10/s'] });
  const clients = [
    { name: 'a', class: 'paid', rate: '5/s' },
    { name: 'b', rate: '50/s' },
  ];
  const scenario = fileWith(JSON.stringify({ duration: '2s', backend: { slots: 2 }, clients }), 'run.json');
  const backend = ['--slots', '2', '--backlog', '4', '--work', '5ms', '--delay', '1ms', '--speed', '20'];
  const runs = {
    init: [],
    check: ['-c', policy],
    explain: ['/', '-c', policy],
    simulate: [scenario, '-c', policy, '--compare', '--seed', '3', '--html', 'simulate.html'],
    replay: [
      fixture('traces/trace.csv'),
      '-c',
      policy,
      ...backend,
      '--format',
      'csv',
      '--html',
      'replay.html',
    ],
    tune: [scenario, '-c', policy, '-g', 'paid.p99<1s', '-o', 'tuned.json', '--html', 'tune.html'],
  };
  const shapes = {};
  for (const [command, args] of Object.entries(runs))
    shapes[command] = shapeOf(await json([command, ...args], { cwd }));
  expectNoneLost('json-output.json', shapes);
  const files = ['fairlane.yaml', 'simulate.html', 'replay.html', 'tune.html', 'tuned.json'];
  expect(files.filter((file) => !existsSync(join(cwd, file)))).toEqual([]);
});
