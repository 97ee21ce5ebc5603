import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { type Front, noFront } from '../dist/sim/live/front.js';
import { KEY_HEADER } from '../dist/sim/live/load.js';
import { startThread } from '../dist/sim/live/thread.js';
import { freePort, type Program, startProgram } from './programs.js';
import { scratchFolder } from './scratch.js';
import { policyFile, serve, starterFile } from './serve.js';

export interface Contender {
  /** Its name in the plot. */
  title: string;
  start: Front;
  /** What has to be installed. */
  program?: Program;
  /** Whether it can stand before a backend of any size. The others' numbers are for the model backend. */
  fitsAnyBackend?: boolean;
}

function app(module: string, options: object = {}): Front {
  return (upstream) => startThread(new URL(module, import.meta.url), { upstream, ...options });
}

/** A proxy that reads a file of peers/, with `{{listen}}`, `{{upstream}}` `{{slots}}` and `{{files}}` filled in. */
function proxy(
  title: string,
  program: Program,
  name: string,
  args: (file: string, folder: string) => string[],
  files?: number,
): Contender {
  const start: Front = async (upstream, slots) => {
    const [folder, port] = [scratchFolder(), await freePort()];
    const config = readFileSync(new URL(`./peers/${name}`, import.meta.url), 'utf8')
      .replace('{{listen}}', `127.0.0.1:${port}`)
      .replace('{{slots}}', `${slots}`)
      .replaceAll('{{files}}', `${files}`)
      .replace('{{upstream}}', new URL(upstream).host);
    const file = join(folder, name);
    writeFileSync(file, config);
    return {
      url: `http://127.0.0.1:${port}`,
      ...(await startProgram(program, args(file, folder), port, files)),
    };
  };
  return { title, program, start };
}

export function nginx(title: string, name: string, files?: number): Contender {
  return proxy(title, 'nginx', name, (file, folder) => ['-p', folder, '-e', 'stderr', '-c', file], files);
}

export function haproxy(title: string, name: string, files?: number): Contender {
  return proxy(title, 'haproxy', name, (file) => ['-db', '-f', file], files);
}

const CONTENDERS = {
  nothing: { title: 'nothing', start: noFront, fitsAnyBackend: true },
  'p-queue': { title: 'p-queue, first come', start: app('./peers/p-queue.js') },
  'rate-limit': { title: '@fastify/rate-limit', start: app('./peers/rate-limit.js') },
  nginx: nginx('nginx, limit_req', 'nginx.conf'),
  haproxy: { ...haproxy('HAProxy, priorities', 'haproxy.cfg'), fitsAnyBackend: true },
  fairlane: { title: 'fairlane', start: (upstream) => serve(policyFile('fixed'), upstream) },
  auto: {
    title: 'fairlane, starter',
    start: (upstream) => serve(starterFile({ key: [`header:${KEY_HEADER}`] }), upstream),
    fitsAnyBackend: true,
  },
  plugin: {
    title: 'fairlane, plugin',
    start: app('./servers/plugin.js', { policy: parse(readFileSync(policyFile('fixed'), 'utf8')) }),
  },
} satisfies Record<string, Contender>;

export type FrontName = keyof typeof CONTENDERS;

/** What can stand in front of the backend. */
export const FRONTS: Record<FrontName, Contender> = CONTENDERS;

export const OURS: FrontName[] = ['fairlane', 'auto', 'plugin'];
