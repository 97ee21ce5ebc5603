import { fork } from 'node:child_process';
import { once } from 'node:events';
import { nginx } from '../fronts.js';
import { serve } from '../serve.js';
import { ITEM_REQUESTS, requestRate } from './wire.js';

/** Something whose speed is measured, a spell at a time. It is idle between them. */
export interface Contestant {
  /** Operations a second, over about `ms`. */
  rate(ms: number): Promise<number>;
  close(): Promise<unknown>;
}

interface Subject {
  ask<Answer>(question: number | [name: string, ms: number]): Promise<Answer>;
  close(): Promise<unknown>;
}

/** Starts one of subjects.js. */
export async function startSubject(name: string, options: object): Promise<Subject> {
  const file = new URL('./subjects.js', import.meta.url);
  const child = fork(file, [name, JSON.stringify(options)], { execArgv: ['--expose-gc'] });
  const closed = once(child, 'close');
  const next = async <Answer>(): Promise<Answer> => {
    const failed = closed.then(() => Promise.reject(new Error(`${name} stopped by itself`)));
    return (await Promise.race([once(child, 'message'), failed]))[0];
  };
  await next();
  return {
    ask(question) {
      child.send(question);
      return next();
    },
    close() {
      child.kill('SIGKILL');
      return closed;
    },
  };
}

export async function queue(name: string, clients: number): Promise<Contestant> {
  const { ask, close } = await startSubject(name, { clients });
  return { rate: ask, close };
}

/** `scheduler.run` and p-queue as a plain script would compare them: in one process, with one heap. */
export function queuesInOneProcess(clients: number): Promise<Contestant>[] {
  const subject = startSubject('both queues', { clients });
  return ['scheduler', 'p-queue'].map(async (name) => {
    const { ask, close } = await subject;
    return { rate: (ms) => ask([name, ms]), close };
  });
}

export function overHttp(
  { url, close }: { url: string; close(): Promise<unknown> },
  status = 200,
): Contestant {
  return { rate: (ms) => requestRate(url, status, ms, ITEM_REQUESTS), close };
}

/** A Fastify app under a limit that it never reaches, or one that it has. With `upstream` it is a proxy. */
export async function app(name: string, status: 200 | 429, upstream?: string): Promise<Contestant> {
  const { ask, close } = await startSubject(name, { limit: status === 200 ? 1e9 : 1, upstream });
  return overHttp({ url: await ask(0), close }, status);
}

export async function minimalProxy(upstream: string): Promise<Contestant> {
  const { ask, close } = await startSubject('minimal proxy', { upstream });
  return overHttp({ url: await ask(0), close });
}

export async function nginxProxy(upstream: string): Promise<Contestant> {
  return overHttp(await nginx('nginx', 'nginx-plain.conf').start(upstream, Infinity));
}

export async function gateway(policy: string, upstream: string): Promise<Contestant> {
  return overHttp(await serve(policy, upstream));
}
