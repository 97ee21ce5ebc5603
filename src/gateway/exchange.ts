import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Decision } from '../core/capacity/counters.js';
import type { Outcome } from '../core/capacity/settlement.js';
import type { Ticket } from '../core/capacity/state.js';
import { type Answer, problem } from '../http/answers.js';
import { afterReads } from '../http/batch.js';
import { cut, onResponseOver } from '../http/departure.js';
import type { Incoming } from '../http/incoming.js';
import { splitTarget } from '../http/path.js';
import type { Verdict } from '../http/rules.js';
import type { Stream, StreamOwner } from '../http/streams.js';
import { type Refusal, refusalOf } from '../limits/refusal.js';
import { SECOND } from '../policy/units.js';
import { Deadline } from './deadline.js';
import { FAULTS, type Fault, outcomeOfFault, type UpstreamFault } from './faults.js';
import { type RawHeaders, requestHeaders } from './headers.js';
import { type ProxyContext, Relay, type RelayOwner } from './relay.js';
import { finish, respond } from './respond.js';
import { Slot } from './slot.js';
import { Upload } from './upload.js';

/** How a request reached the gateway. */
export type Arrival = 'request' | 'awaits-continue' | 'websocket';

/** Whoever keeps the list of open exchanges, and is told of their faults and their ends. */
export interface ExchangeOwner extends ProxyContext {
  /** Whether the gateway is stopping, and so refuses new requests. */
  readonly closing: boolean;
  noteFault(fault: UpstreamFault, error: Error | undefined): void;
  forget(exchange: Exchange): void;
}

const CLOSING = refusalOf('closing', SECOND);

/**
 * One request, from its headers to its end: read ahead, queue, relay.
 *
 * It has two ends, which come in either order. The work ends (`working` turns false) when the backend has no more
 * to do, and that frees the slot. The response is `over` when the client has it all, or has left.
 */
export class Exchange implements RelayOwner, StreamOwner {
  working = true;
  over = false;
  /** How it ended, for the access log: `served`, `abandoned`, a refusal's reason or a fault. */
  result = 'abandoned';
  ticket: Ticket | undefined = undefined;
  slot: Slot | undefined = undefined;
  relay: Relay | undefined = undefined;
  readonly upload: Upload | undefined;
  readonly deadline = new Deadline(() =>
    this.fail(this.working ? (this.relay?.stall ?? 'client-idle') : 'client-idle'),
  );
  private stream: Stream | undefined = undefined;
  private evicted = false;
  /** Whether one of the gateway's own answers has been chosen for it. */
  private answering = false;
  private upstreamHeaders: RawHeaders | undefined = undefined;
  /** What it is counted as if it ends before it has queued. */
  private unqueued: Decision = 'abandoned';

  constructor(
    readonly proxy: ExchangeOwner,
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    readonly incoming: Incoming,
    readonly verdict: Verdict,
    private readonly arrival: Arrival,
  ) {
    this.upload = Upload.of(request);
  }

  start(): void {
    const { proxy, upload, deadline } = this;
    onResponseOver(this.request, this.response, () => this.onOver());
    if (proxy.closing) this.response.shouldKeepAlive = false;
    const refusal = proxy.closing ? CLOSING : proxy.gate.checkStreams(this.verdict);
    if (refusal !== undefined) this.refuse(refusal);
    else if (this.verdict.exempt) {
      proxy.gate.count(this.verdict.class, 'exempt');
      this.forward();
    } else if (!upload?.mayBeSmall || this.arrival === 'awaits-continue') this.queue();
    else {
      this.countAsStream(true);
      deadline.set(proxy.policy.timeouts.idle);
      upload.readAhead(() => deadline.touch()).then(() => this.working && this.queue());
    }
  }

  /** The backend has answered in full. */
  complete(outcome: Outcome): void {
    if (!this.over) this.result = 'served';
    this.endWork(outcome);
    if (!this.relay?.isCorked) this.finishResponse();
  }

  finishResponse(): void {
    if (this.over) return;
    finish(this.response, this.upload);
    this.awaitReader();
  }

  fail(fault: Fault, error?: Error): void {
    const { status, detail } = FAULTS[fault];
    if (fault !== 'client-idle') this.proxy.noteFault(fault, error);
    const answer = problem(status, detail);
    Object.assign(answer.headers, this.proxy.gate.fieldsOf(this.ticket));
    this.giveUp(fault, answer, outcomeOfFault(fault, error));
  }

  /** Ends it because the gateway is stopping. */
  shutDown(): void {
    if (this.relay?.endless && this.arrival !== 'websocket' && this.working) this.relay.onEnd({});
    else this.refuse(CLOSING);
  }

  evict(refusal: Refusal): void {
    this.countAsStream(false);
    this.evicted = true;
    this.refuse(refusal);
  }

  private queue(): void {
    this.countAsStream(false);
    this.deadline.clear();
    const ticket = this.proxy.gate.submit(this.verdict);
    this.ticket = ticket;
    // One that has waited goes the moment it may, as the backend has a slot standing idle for it.
    if (ticket.state === 'waiting') {
      ticket.onDecision = () => this.onDecision(ticket);
      this.upstreamHeaders = this.headersToSend();
    } else if (ticket.state === 'refused') this.onDecision(ticket);
    else afterReads().then(() => this.working && this.onDecision(ticket));
  }

  private onDecision(ticket: Ticket): void {
    if (ticket.refusal !== undefined) this.refuse(ticket.refusal);
    // A socket is marked at once when it closes, but says so only later.
    else if (this.request.socket.destroyed) this.endWork('ignore');
    else {
      this.slot = new Slot(this.proxy.engine, ticket, (held) => this.onSlot(held));
      this.forward();
    }
  }

  private forward(): void {
    const { incoming, proxy } = this;
    const { rest } = splitTarget(incoming.target);
    if (this.arrival === 'awaits-continue') this.response.writeContinue();
    this.relay = new Relay(this);
    this.relay.send(
      incoming.method,
      rest === '*' ? rest : proxy.upstream.basePath + rest,
      this.upstreamHeaders ?? this.headersToSend(),
      this.arrival === 'websocket' ? 'websocket' : undefined,
    );
  }

  private headersToSend(): RawHeaders {
    const { rawHeaders, headers } = this.request;
    const { peer } = this.incoming;
    const trusted = this.proxy.gate.rules.trusted.has(peer);
    return requestHeaders(rawHeaders, headers, { host: headers.host, address: peer, trusted });
  }

  private onSlot(held: boolean): void {
    if (this.over && !held) this.endWork('ignore');
    else this.countAsStream(!held);
  }

  /**
   * The backend cannot be assumed to stop when the client leaves, so its slot is held until it answers. An upload
   * that is cut short is treated as one that has stalled: it keeps its slot for what is left of its second.
   */
  private onOver(): void {
    this.over = true;
    this.countAsStream(false);
    if (!this.working) {
      this.deadline.clear();
      this.proxy.forget(this);
      return;
    }
    const status = this.relay?.status;
    if (status === 101) this.result = 'served';
    if (!this.slot?.held || status !== undefined || this.proxy.policy.cancelOnLeave) this.endWork('ignore');
  }

  private refuse(refusal: Refusal): void {
    if (this.working) this.unqueued = refusal.reason;
    this.giveUp(refusal.reason, this.proxy.gate.refuse(this.incoming, refusal, this.ticket), 'ignore');
  }

  private giveUp(result: string, answer: Answer, outcome: Outcome): void {
    const { response } = this;
    const begun = response.headersSent || this.relay?.status === 101;
    // The backend may have answered in full while the client has yet to be sent any of it.
    if (!this.over && (this.working || !(begun || this.answering))) this.result = result;
    this.endWork(outcome);
    if (this.over) return;
    if (begun) cut(response);
    // The backend's sockets come first: under a flood, one of them may be ready behind many requests to refuse.
    else if (!this.answering) {
      this.answering = true;
      afterReads().then(() => this.answer(answer));
    }
  }

  private answer(answer: Answer): void {
    if (this.over) return;
    respond(this.response, answer, this.upload);
    this.awaitReader();
  }

  /** If the last bytes of the response are still here, a client that never reads must not keep them for ever. */
  private awaitReader(): void {
    if (this.over || this.response.writableFinished) return;
    this.countAsStream(true);
    this.deadline.set(this.proxy.policy.timeouts.idle);
  }

  private endWork(outcome: Outcome): void {
    if (!this.working) return;
    const { ticket, relay, proxy } = this;
    this.working = false;
    this.deadline.clear();
    const told = this.slot?.discount(outcome) ?? outcome;
    this.slot?.stopTimer();
    this.countAsStream(false);
    relay?.abort();
    const settlement = { outcome: told, status: relay?.status, bytes: relay?.bytes };
    if (relay?.meter !== undefined) relay.meter.end(settlement);
    else if (ticket !== undefined) proxy.engine.end(ticket, settlement);
    else if (relay === undefined) proxy.gate.count(this.verdict.class, this.unqueued);
    if (this.over) proxy.forget(this);
  }

  private countAsStream(isStream: boolean): void {
    const { streams } = this.proxy.gate;
    if (isStream && !this.verdict.exempt && !this.evicted) this.stream ??= streams.open(this.verdict, this);
    else if (this.stream !== undefined) {
      streams.close(this.stream);
      this.stream = undefined;
    }
  }
}
