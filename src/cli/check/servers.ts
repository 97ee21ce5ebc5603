import { nameOfUpstream } from '../../policy/addresses.js';
import { printable } from '../../policy/problems.js';
import type { Policy } from '../../policy/schema.js';
import { slotsOfServers } from '../../policy/schema.js';
import { formatDuration } from '../../policy/units.js';

/** Null is no cap, or no checks. */
export interface ServersReport {
  servers: { name: string; concurrency: number | null }[];
  serverSlots: number | null;
  health: {
    path: string;
    host?: string | undefined;
    everyMs: number;
    timeoutMs?: number | undefined;
    fall: number;
    rise: number;
  } | null;
}

const finite = (n: number): number | null => (n === Infinity ? null : n);

export function serversReportOf(policy: Policy): ServersReport {
  const { upstream = [], health } = policy;
  return {
    servers: upstream.map(({ url, concurrency }) => ({
      name: nameOfUpstream(url),
      concurrency: finite(concurrency),
    })),
    serverSlots: finite(slotsOfServers(policy)),
    health: health
      ? {
          path: health.path,
          host: health.host,
          everyMs: health.every,
          timeoutMs: health.timeout,
          fall: health.fall,
          rise: health.rise,
        }
      : null,
  };
}

export function serverWords({ name, concurrency }: ServersReport['servers'][number]): string {
  return printable(`  ${name}: ${concurrency === null ? 'no cap of its own' : `${concurrency} at a time`}`);
}

export function totalWords({ capacity: { concurrency } }: Policy, slots: number | null): string {
  if (slots === null) return 'Servers:';
  const most = typeof concurrency === 'object' ? concurrency.max : (concurrency ?? Infinity);
  const lowered = most < slots ? `, of which capacity.concurrency allows ${most}` : '';
  return `Servers, with ${slots} ${slots === 1 ? 'slot' : 'slots'} in all${lowered}:`;
}

export function healthWords(health: ServersReport['health']): string {
  if (health === null)
    return 'There are no health checks, so a server that hangs is found only by timeouts.response.';
  const { path, host = '', everyMs, timeoutMs, fall, rise } = health;
  const patience = timeoutMs === undefined ? '' : `, with ${formatDuration(timeoutMs)} to answer`;
  return `Health check: GET ${host}${path} every ${formatDuration(everyMs)}${patience}. A server is down after ${fall} bad in a row, and back after ${rise} good.`;
}
