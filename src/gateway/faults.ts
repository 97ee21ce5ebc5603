import type { Outcome } from '../core/capacity/state.js';

/** The ways in which the gateway gives up on a request. */
export const FAULTS = {
  'upstream-unreachable': { status: 502, detail: 'The service behind this gateway could not be reached.' },
  'upstream-failed': {
    status: 502,
    detail: 'The service behind this gateway broke off, or did not answer in HTTP.',
  },
  'upstream-timeout': { status: 504, detail: 'The service behind this gateway did not answer in time.' },
  'client-idle': { status: 408, detail: 'The rest of the request did not arrive in time.' },
} as const;

export type Fault = keyof typeof FAULTS;
export type UpstreamFault = Exclude<Fault, 'client-idle'>;

/** The upstream closed an idle connection just as a request went out on it, which is no sign of overload. */
export class StaleConnectionError extends Error {
  constructor(readonly idleMs: number) {
    super(`The upstream closed a connection that had been idle for ${idleMs} ms`);
  }
}

const NOT_CONNECTED =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|EADDRNOTAVAIL|EMFILE)$|CERT|TLS|SSL|SIGNATURE/;
/** A Unix socket is missing, closed to this user, or has a full backlog. */
const SOCKET_NOT_CONNECTED = /^(ENOENT|ENOTDIR|ENOTSOCK|EACCES|EAGAIN)$/;

export function faultOf({ code = '' }: NodeJS.ErrnoException): UpstreamFault {
  if (code === 'UND_ERR_CONNECT_TIMEOUT' || code === 'ETIMEDOUT') return 'upstream-timeout';
  return NOT_CONNECTED.test(code) || SOCKET_NOT_CONNECTED.test(code)
    ? 'upstream-unreachable'
    : 'upstream-failed';
}

const SIGNS_OF_OVERLOAD = /^(ECONNRESET|EPIPE|UND_ERR_SOCKET|EAGAIN)$/;

/**
 * A backend that is too slow, breaks off or has a full backlog may be overloaded. One that is down or does not speak
 * HTTP is not, and nor is it to blame for a fault of the client or the gateway.
 */
export function outcomeOfFault(fault: Fault, error: NodeJS.ErrnoException | undefined): Outcome {
  return fault === 'upstream-timeout' || SIGNS_OF_OVERLOAD.test(error?.code ?? '') ? 'overload' : 'ignore';
}
