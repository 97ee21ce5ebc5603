import type { HealthPolicy } from '../../policy/gateway-schema.js';
import { LONGEST_TIMEOUT } from '../../util/clock.js';
import type { ServerPool } from './pool.js';
import type { Server } from './server.js';

type End = (problem: string | undefined) => void;

/** Asks a server for the health path, on a new connection. Resolves to what was wrong, if anything was. Its `End` is in `open` until then. */
function check(
  server: Server,
  { path, host, every, timeout = every }: HealthPolicy,
  open: Map<Server, End>,
): Promise<string | undefined> {
  const { upstream } = server;
  const headers = ['User-Agent', 'fairlane-health-check', 'Connection', 'close'];
  if (host !== undefined) headers.push('Host', host);
  const request = { method: 'GET', path, headers };
  const link = upstream.open(request);
  return new Promise((resolve) => {
    const end: End = (problem) => {
      if (open.get(server) !== end) return;
      open.delete(server);
      clearTimeout(timer);
      queueMicrotask(() => upstream.discard(link));
      resolve(problem);
    };
    open.set(server, end);
    const timer = setTimeout(
      end,
      Math.min(timeout, LONGEST_TIMEOUT),
      `no answer within ${timeout} ms`,
    ).unref();
    upstream.send(link, request, {
      onRequestStart: () => link.interim.expect(),
      onResponseStart: (_, status) => status >= 200 && end(status < 400 ? undefined : `status ${status}`),
      onResponseError: (_, { message }) => end(message),
    });
  });
}

/**
 * Checks each of a pool's servers now and then every `health.every`. A check that falls due while the last is unanswered
 * waits for it, so that checks do not pile up on a slow server. Returns a function that stops it.
 */
export function startChecks(pool: ServerPool, policy: HealthPolicy): () => void {
  const open = new Map<Server, End>();
  let due = new Set<Server>();
  let isStopped = false;
  const checkIfDue = async (server: Server): Promise<void> => {
    while (!open.has(server) && due.delete(server)) {
      const problem = await check(server, policy, open);
      if (isStopped) return;
      pool.noteCheck(server, problem);
    }
  };
  const checkAll = (): void => {
    due = new Set(pool.servers.filter(({ state }) => state !== 'draining'));
    for (const server of due) checkIfDue(server);
  };
  const timer = setInterval(checkAll, Math.min(policy.every, LONGEST_TIMEOUT)).unref();
  checkAll();
  return () => {
    isStopped = true;
    clearInterval(timer);
    // The socket of a check that a server leaves unanswered would keep the process alive.
    for (const end of open.values()) end(undefined);
  };
}
