import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { format } from 'node:util';
import { expect, onTestFinished, vi } from 'vitest';
import { eventually } from './http.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** A folder that is removed when the test ends. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'fairlane-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function fileWith(content, name = 'policy.yaml', folder = scratch()) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

/** Starts the built command. `stdout` and `stderr` grow as it writes, and `exited` gives its exit code. */
export function start(args, { fileLimit, ...options } = {}) {
  const shell = fileLimit ? ['sh', '-c', `ulimit -n ${fileLimit} && exec "$@"`, 'sh'] : [];
  const [command, ...rest] = [...shell, process.execPath, join(ROOT, 'dist/cli/main.js'), ...args];
  const child = spawn(command, rest, options);
  onTestFinished(() => child.kill('SIGKILL'));
  const running = { child, stdout: '', stderr: '', exited: once(child, 'close').then(([code]) => code) };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      running[name] += text;
    });
  }
  return running;
}

/** Runs the built command to its end. */
export async function fairlane(args, { input, ...options } = {}) {
  const running = start(args, options);
  running.child.stdin.on('error', () => {}).end(input);
  const code = await running.exited;
  return { code, stdout: running.stdout, stderr: running.stderr };
}

let lastRun = Promise.resolve();

/** The same in this process, which is far cheaper. It is for `check`, `explain`, `init` and `simulate`. */
export function inProcess(args) {
  // Runs take turns, as they share one console.
  const running = lastRun.then(() => captured(args));
  lastRun = running.catch(() => {});
  return running;
}

async function captured(args) {
  const { run } = await import('../../src/cli/program.js');
  const result = { code: 0, stdout: '', stderr: '' };
  const spies = Object.entries({ stdout: 'log', stderr: 'error' }).flatMap(([stream, method]) => {
    const write = (text) => {
      result[stream] += text;
      return true;
    };
    return [
      vi.spyOn(process[stream], 'write').mockImplementation(write),
      vi.spyOn(console, method).mockImplementation((...parts) => write(`${format(...parts)}\n`)),
    ];
  });
  try {
    result.code = await run(args);
    return result;
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

/** `fairlane serve` on a free port. `logs()` gives its parsed log lines so far. */
export async function serve(args, options) {
  const running = start(['serve', '--listen', '127.0.0.1:0', ...args], options);
  const logs = () =>
    running.stderr
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  await eventually(() => expect(running.stderr).toMatch(/"listening"}\n/));
  return Object.assign(running, { logs, url: logs().find(({ msg }) => msg === 'listening').url });
}
