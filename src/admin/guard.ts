import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyRequest } from 'fastify';
import { FORWARDING_HEADERS } from '../http/address.js';
import { type Answer, problem } from '../http/answers.js';
import { isLoopback } from '../policy/addresses.js';

function hasToken(request: FastifyRequest, token: string): boolean {
  const sent = /^bearer\s+(.+)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '';
  // Digests are of one length, so the comparison does not give the token's away.
  return timingSafeEqual(hash('sha256', sent, 'buffer'), hash('sha256', token, 'buffer'));
}

/** Whether a browser has sent it for a page of another site. Following a link from one is harmless; a frame is not. */
function isCrossSite({ headers, host, method }: FastifyRequest): boolean {
  const { origin, 'sec-fetch-site': site } = headers;
  // The browser's own word holds also behind a proxy that has changed Host.
  if (site === 'same-origin') return false;
  if (origin !== undefined) return !URL.canParse(origin) || new URL(origin).host !== host.toLowerCase();
  const isLink = method === 'GET' && headers['sec-fetch-dest'] === 'document';
  return site !== undefined && site !== 'none' && !isLink;
}

/** A name that is not loopback's may be another site's, pointed here; a proxy may bring anyone. nginx's only sign may be HTTP/1.0. */
function isLocal({ socket, headers, raw }: FastifyRequest): boolean {
  const host = `${headers.host ?? headers[':authority']}`.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  return (
    isLoopback(socket.remoteAddress ?? '') &&
    isLoopback(host) &&
    raw.httpVersion !== '1.0' &&
    !FORWARDING_HEADERS.some((name) => name in headers)
  );
}

/** Says why a request may not use the admin routes. `isPublic` routes hold no data, and need no token. */
export function objectionTo(
  request: FastifyRequest,
  token: string | undefined,
  isPublic: boolean,
): Answer | undefined {
  if (isCrossSite(request)) return problem(403, 'The admin routes do not answer pages of other sites.');
  if (token === undefined) {
    return isLocal(request)
      ? undefined
      : problem(403, 'Without a token, the admin routes answer only direct requests to localhost.');
  }
  if (isPublic || hasToken(request, token)) return undefined;
  const answer = problem(401, 'Send the admin token as Authorization: Bearer.');
  answer.headers['www-authenticate'] = 'Bearer realm="fairlane"';
  return answer;
}
