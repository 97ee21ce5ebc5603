import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, installNote, missingNote, startProgram } from '../programs.js';
import { scratchFolder } from '../scratch.js';
import { makeRepository } from './repository.js';

const GITWEB = '/usr/share/gitweb';
export const WORKERS = 2;
export const REPOSITORY = 'site.git';
/** What a browser fetches for each of gitweb's pages. */
export const ASSETS = ['gitweb.css', 'gitweb.js', 'git-logo.png', 'git-favicon.png'].map(
  (name) => `/static/${name}`,
);

export interface Site {
  url: string;
  /** The path of each commit's page. */
  pages: string[];
  close(): Promise<void>;
}

/** A note for each program that the site needs and that is not installed. */
export function missingForSite(): string[] {
  const programs = (['git', 'nginx', 'fcgiwrap'] as const).flatMap((name) => missingNote(name) ?? []);
  return existsSync(join(GITWEB, 'gitweb.cgi')) ? programs : [...programs, installNote('gitweb', 'gitweb')];
}

/** Debian's gitweb on fcgiwrap, behind nginx, on free loopback ports. */
export async function startSite(): Promise<Site> {
  const folder = scratchFolder();
  const commits = makeRepository(join(folder, REPOSITORY));
  writeFileSync(join(folder, 'gitweb.conf'), `$projectroot = '${folder}';\n`);

  const workersPort = await freePort();
  const workersAt = `127.0.0.1:${workersPort}`;
  const workers = await startProgram('fcgiwrap', ['-c', `${WORKERS}`, '-s', `tcp:${workersAt}`], workersPort);
  try {
    const port = await freePort();
    const values: Record<string, string> = {
      listen: `127.0.0.1:${port}`,
      workers: workersAt,
      folder,
      gitweb: GITWEB,
      gitCore: execFileSync('git', ['--exec-path'], { encoding: 'utf8' }).trim(),
    };
    const template = readFileSync(new URL('./nginx.conf', import.meta.url), 'utf8');
    const config = join(folder, 'nginx.conf');
    writeFileSync(
      config,
      template.replace(/{{(\w+)}}/g, (_, name) => values[name] as string),
    );
    const nginx = await startProgram('nginx', ['-p', folder, '-e', 'stderr', '-c', config], port);
    return {
      url: `http://${values.listen}`,
      pages: commits.map((hash) => `/?p=${REPOSITORY};a=commitdiff;h=${hash}`),
      async close() {
        await Promise.all([nginx.close(), workers.close()]);
      },
    };
  } catch (error) {
    await workers.close();
    throw error;
  }
}
