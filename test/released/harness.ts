import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { fileWith, ROOT } from '../support/cli.js';
import { eventually, listen } from '../support/http.js';

const { RELEASED_BUILD } = process.env;
const PACKAGE = RELEASED_BUILD ?? ROOT;
const manifest = JSON.parse(readFileSync(join(PACKAGE, 'package.json'), 'utf8'));

export const fixture = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The file behind an entry point, such as `./redis`. */
export function fileOf(entry) {
  const target = manifest.exports[entry];
  return join(PACKAGE, target.default ?? target);
}

export const load = (entry) => import(pathToFileURL(fileOf(entry)).href);

/** What the released build gave. Only that build can record it, and never over an existing file. */
export function released(name, observed) {
  const [file, isJson] = [fixture(`recorded/${name}`), name.endsWith('.json')];
  if (RELEASED_BUILD && observed !== undefined && !existsSync(file))
    writeFileSync(file, isJson ? JSON.stringify(observed) : observed);
  const text = readFileSync(file, 'utf8');
  return isJson ? JSON.parse(text) : text;
}

/** Each released list must still have all of its items. There may be more lists, and more items. */
export function expectNoneLost(name, lists) {
  const lost = Object.entries(released(name, lists)).flatMap(([key, items]) =>
    key in lists ? items.filter((item) => !lists[key].includes(item)).map((item) => `${key}: ${item}`) : key,
  );
  expect(lost).toEqual([]);
}

/** The path and type of every value in a JSON document, such as `clients[].key string`. */
export function shapeOf(value, path = '') {
  // A null stands for a value that is absent or unlimited, so only its key is pinned.
  if (value === null) return [path];
  if (typeof value !== 'object') return [path, `${path} ${typeof value}`];
  const inner = Object.entries(value).flatMap(([key, item]) =>
    shapeOf(item, Array.isArray(value) ? `${path}[]` : `${path}.${key}`),
  );
  return [...new Set([path, ...inner])].filter(Boolean);
}

function start(args, options) {
  const child = spawn(process.execPath, [join(PACKAGE, manifest.bin.fairlane), ...args], options);
  onTestFinished(() => child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  return { child, output };
}

/** Runs the command, which must succeed, and gives what it printed. */
export async function fairlane(args, options) {
  const { child, output } = start(args, options);
  const [code] = await once(child, 'close');
  expect(code, output.stderr).toBe(0);
  return output.stdout;
}

export const json = async (args, options) => JSON.parse(await fairlane([...args, '--json'], options));

export const policyFile = (policy) => fileWith(JSON.stringify(policy), 'policy.json');

/** `fairlane serve`, with its admin port and access log, in front of a backend that answers "hello". */
export async function serve(policy) {
  const upstream = await listen(http.createServer((_request, response) => response.end('hello')));
  const ports = ['--listen', '127.0.0.1:0', '--admin', '127.0.0.1:0', '--upstream', upstream];
  const { output } = start(['serve', '--config', policyFile(policy), '--access-log', ...ports]);
  const lines = () => output.stderr.split('\n').slice(0, -1);
  const logged = (message) =>
    lines()
      .map((line) => JSON.parse(line))
      .filter(({ msg }) => msg === message);
  await eventually(() => expect(logged('listening'), output.stderr).toHaveLength(1));
  const [{ url, admin }] = logged('listening');
  return { url, admin, lines, logged };
}
