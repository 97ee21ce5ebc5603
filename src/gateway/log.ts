import type { ServerResponse } from 'node:http';
import { Writable } from 'node:stream';
import Fastify, { type FastifyBaseLogger } from 'fastify';
import type { Ticket } from '../core/capacity/state.js';
import type { TokenCounts } from '../core/engine/observer.js';
import type { ClientStanding } from '../http/gate.js';
import type { Incoming } from '../http/incoming.js';
import type { Verdict } from '../http/rules.js';
import { SparingLog } from '../http/sparing-log.js';
import { type Refusal, retryAfterSeconds } from '../limits/refusal.js';
import type { Fault } from './faults.js';
import { LogBuffer } from './log-buffer.js';
import type { BalancedCall } from './servers/balanced-call.js';
import type { ServerPool } from './servers/pool.js';

/** What the access log reads from a request that has ended. */
export interface FinishedRequest {
  readonly incoming: Incoming;
  readonly verdict: Verdict;
  readonly response: ServerResponse;
  readonly arrivedAt: number;
  readonly result: string;
  readonly refusal: Refusal | undefined;
  readonly standing: ClientStanding | undefined;
  /** The id of every rule of the policy that gave the verdict. */
  readonly ruleIds: readonly string[];
  readonly ticket: Ticket | undefined;
  readonly tokens: TokenCounts | undefined;
  readonly slot: { readonly admittedAt: number } | undefined;
  readonly relay:
    | {
        readonly status: number | undefined;
        readonly bytes: number;
        readonly call: Pick<BalancedCall, 'server' | 'tried'> | undefined;
      }
    | undefined;
  readonly proxy: { readonly pool: Pick<ServerPool, 'servers'> };
}

/** JSON leaves some characters as they are that a terminal would obey. */
export function escapeLine(line: string): string {
  const escaped = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return line.replace(/[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, escaped);
}

export interface LogDestination {
  write(line: string): void;
}

export interface GatewayLogger extends FastifyBaseLogger {
  /** How many lines the destination could not take. */
  droppedLines(): number;
}

/** Writes lines of JSON. It is Fastify's logger, so that the admin port can share it. */
export function createLogger(destination: LogDestination | false): GatewayLogger {
  const onGap = (dropped: number): void => log.warn({ dropped }, 'log lines dropped');
  const buffer = destination instanceof Writable ? new LogBuffer(destination, onGap) : undefined;
  const { log } = Fastify({
    logger: destination && {
      stream: { write: (line: string) => (buffer ?? destination).write(escapeLine(line)) },
      formatters: { level: (level: string) => ({ level }) },
    },
  });
  return Object.assign(log, { droppedLines: () => buffer?.dropped ?? 0 });
}

/** The gateway's log. Nothing that a request can cause is written once per request, but for the access log. */
export class Log extends SparingLog {
  fault(fault: Fault, error: NodeJS.ErrnoException | undefined): void {
    this.sparingly('error', fault, { code: error?.code, cause: error?.message }, fault.replace('-', ' '));
  }

  /** The query is left out, since it may hold a credential. */
  access(request: FinishedRequest, now: number): void {
    const { incoming, verdict, ticket, tokens, slot, relay, response, result } = request;
    const arrivedAt = (ticket ?? request).arrivedAt;
    const ms = (time: number): number => Math.round(time * 10) / 10;
    const call = request.proxy.pool.servers.length > 1 ? relay?.call : undefined;
    const refusal = request.refusal?.reason === result ? request.refusal : undefined;
    const line = {
      requestId: incoming.id,
      client: verdict.client,
      group: verdict.group,
      standing: request.standing,
      rules: verdict.rules,
      ruleIds: verdict.rules.map((index) => request.ruleIds[index]),
      class: verdict.class,
      cost: ticket?.settledCost ?? verdict.cost,
      inputTokens: tokens?.input,
      outputTokens: tokens?.output,
      ip: incoming.address,
      method: incoming.method,
      host: incoming.header('host'),
      path: incoming.pathAsSent,
      userAgent: incoming.header('user-agent'),
      outcome: result,
      limit: refusal?.limit?.name,
      retryAfter: refusal && refusal.reason !== 'denied' ? retryAfterSeconds(refusal) : undefined,
      wouldRefuse: ticket?.wouldRefuse?.limit?.name,
      exempt: verdict.exempt || undefined,
      server: call?.server?.name,
      retries: call?.tried.filter((server) => server !== call.server).length || undefined,
      status: response.headersSent ? response.statusCode : relay?.status,
      bytes: relay?.bytes ?? 0,
      wait: ticket ? ms((slot?.admittedAt ?? now) - arrivedAt) : 0,
      work: ms(ticket?.heldMs ?? 0),
      duration: ms(now - arrivedAt),
    };
    this.logger.info(line, 'request');
  }
}
