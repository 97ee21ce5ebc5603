import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { promisify, stripVTControlCharacters } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Progress } from '../../src/cli/output/progress.js';
import { formatPercent, formatTable } from '../../src/cli/output/table.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const demo = (...args) => promisify(execFile)(process.execPath, [CLI, 'demo', ...args]);

// A demo mostly waits for its load's time to pass, so the two run side by side.
describe('fairlane demo', { timeout: 90_000 }, () => {
  test.concurrent('--json shows that fairlane favours the quiet tenants over the noisy one', async () => {
    const { policy, without, with: fair } = JSON.parse((await demo('--json')).stdout);
    const share = ({ served, sent }) => served / sent;
    expect(policy.capacity).toEqual({ concurrency: 4 });
    for (const row of [without, fair].flatMap(({ groups }) => Object.values(groups))) {
      expect(row.served + row.refused + row.failed + row.gaveUp).toBe(row.sent);
    }
    // These hold however slow the machine is, unlike a share of 99%.
    expect(share(without.groups.paid)).toBeLessThan(0.6);
    expect(without.groups.noisy.refused).toBe(0);
    expect(fair.groups.noisy.refused).toBeGreaterThan(0);
    expect(share(fair.groups.paid)).toBeGreaterThan(2 * share(fair.groups.noisy));
    expect(share(fair.groups.free)).toBeGreaterThan(2 * share(fair.groups.noisy));
    expect(fair.backend.useful).toBeGreaterThan(0);
    expect(fair.groups.noisy.served).toBeGreaterThan(0);
  });

  test.concurrent('prints the tenants side by side and the policy, as plain text when piped', async () => {
    const { stdout, stderr } = await demo();
    expect(stdout).toMatch(/without fairlane +with fairlane/);
    for (const tenant of ['paid', 'free', 'noisy']) {
      expect(stdout).toMatch(
        new RegExp(`^${tenant} +\\d+/s( +[\\d.]+% +[\\d,]+ +[\\d,]+ +([\\d,]+ ms|-)){2}$`, 'm'),
      );
    }
    expect(stdout).toMatch(/^[\d,]+ answers a second, half of them within [\d,.]+ ms\.$/m);
    expect(stdout).toContain('capacity: { concurrency: 4 }');
    expect(stderr).toMatch(/^1\/2 .*\n2\/2 .*\n/);
    expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]/u);
  });

  test('ends on Ctrl-C without a result or a stack trace', async () => {
    const child = spawn(process.execPath, [CLI, 'demo', '--json']);
    onTestFinished(() => child.kill('SIGKILL'));
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
    await vi.waitUntil(() => output.includes('1/2'), { timeout: 30_000 });
    child.kill('SIGINT');
    expect(await once(child, 'close')).toEqual([null, 'SIGINT']);
    expect(output).toMatch(/^1\/2 .*\n$/);
  });
});

describe('the table', () => {
  const columns = [
    { title: 'who', align: 'left' },
    { title: 'n', group: 'a long one' },
    { title: 'p99', group: 'a long one' },
  ];
  const rows = [['a\x1b', { text: '100', style: 'green' }, '5'], ['b']];
  const plain = formatTable(columns, rows, (_style, text) => text);

  test('aligns columns under their groups, and escapes control characters', () => {
    expect(plain.split('\n')).toEqual([
      '          a long one',
      'who           n  p99',
      '───────   ──────────',
      'a\\u{1b}     100    5',
      'b',
    ]);
  });

  test('has the same layout in colour', () => {
    const painted = formatTable(columns, rows, (style, text) => (style ? `\x1b[1m${text}\x1b[0m` : text));
    expect(painted).not.toBe(plain);
    expect(stripVTControlCharacters(painted)).toBe(plain);
  });

  test('rounds no share to all or none', () => {
    expect([0, 1e-5, 0.5, 0.99999, 1].map(formatPercent)).toEqual(['0%', '0.1%', '50.0%', '99.9%', '100%']);
  });
});

test('on a terminal the progress bar fits the line, draws only changes and is erased', () => {
  vi.stubEnv('TERM', 'xterm');
  onTestFinished(() => vi.unstubAllEnvs());
  const written = [];
  const progress = new Progress('a label too long', {
    isTTY: true,
    columns: 39,
    write: (text) => written.push(text),
  });
  progress.update(0.5);
  progress.update(0.501);
  progress.end();
  expect(written).toEqual([
    `\r\x1b[K${'░'.repeat(24)}   0%  a label`,
    `\r\x1b[K${'█'.repeat(12)}${'░'.repeat(12)}  50%  a label`,
    '\r\x1b[K',
  ]);
});
