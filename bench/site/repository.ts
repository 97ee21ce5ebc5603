import { execFileSync } from 'node:child_process';
import { seededRandom } from '../../dist/sim/random.js';

const COMMITS = 60;
/** gitweb's time for a commit's page grows with its lines. This many take it about a quarter of a second. */
const LINES = 1200;

/** Keeps the user's and the system's settings, and any proxy, out of the benchmark's git commands. */
export const GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_TERMINAL_PROMPT: '0',
};

const data = (text: string): string => `data ${text.length}\n${text}\n`;

/** Makes a bare repository in which every commit rewrites one file. Returns the commits' hashes. */
export function makeRepository(folder: string): string[] {
  const git = (args: string[], input = ''): string =>
    execFileSync('git', ['--git-dir', folder, ...args], { env: GIT_ENV, input, encoding: 'utf8' });
  const random = seededRandom('repository');
  const commits = Array.from({ length: COMMITS }, (_, index) => {
    const lines = Array.from(
      { length: LINES },
      (_, line) => `reading ${line}: ${Math.floor(random() * 1e6)}\n`,
    );
    return [
      'commit refs/heads/main\n',
      `committer Benchmark <bench@example.org> ${1_700_000_000 + index} +0000\n`,
      data(`Record the readings of day ${index + 1}`),
      'M 100644 inline readings.txt\n',
      data(lines.join('')),
    ].join('');
  });
  git(['init', '--quiet', '--bare', '--initial-branch', 'main']);
  git(['fast-import', '--quiet'], commits.join(''));
  return git(['rev-list', 'main']).trim().split('\n');
}
