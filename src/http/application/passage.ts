import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Outcome, Settlement } from '../../core/capacity/settlement.js';
import type { Ticket } from '../../core/capacity/state.js';
import type { Refusal } from '../../limits/refusal.js';
import type { Link } from '../../util/list.js';
import type { Answer } from '../answers.js';
import { afterReads } from '../batch.js';
import { cut, onResponseOver } from '../departure.js';
import type { Incoming } from '../incoming.js';
import { discountWaiting, outcomeOf } from '../outcome.js';
import type { Verdict } from '../rules.js';
import { PATIENCE_MS, type Stream, type StreamOwner } from '../streams.js';
import type { Application, WatchedRequest } from './application.js';
import {
  awaitsSmallBody,
  awaitsUpload,
  beforeCall,
  countBytes,
  holdEnd,
  onEventStream,
  readAhead,
} from './taps.js';

/**
 * One request inside an application, from its verdict to its end. A framework says how to go on and how to refuse.
 *
 * It ends when its response is over, by being sent or left, and its handler has ended. A handler that returned a
 * promise has ended when that settles, and any other when it has answered.
 */
export abstract class Passage implements WatchedRequest, StreamOwner {
  link: Link<WatchedRequest> | undefined = undefined;
  private ticket: Ticket | undefined = undefined;
  private handler: 'not-called' | 'called' | 'pending' | 'ended' = 'not-called';
  private overAt: number | undefined = undefined;
  private answered = false;
  private stalledMs = 0;
  private bytes = 0;
  private stream: Stream | undefined = undefined;
  private eviction: Refusal | undefined = undefined;

  constructor(
    private readonly application: Application,
    private readonly request: IncomingMessage,
    protected readonly response: ServerResponse,
    private readonly incoming: Incoming,
    private readonly verdict: Verdict,
  ) {}

  /** Hands the request to the application, with the RateLimit fields for its response. */
  protected abstract proceed(fields: Record<string, string> | undefined): void;
  protected abstract answer(answer: Answer): void;
  /** What the handler has reported. */
  protected abstract reported(): Settlement | undefined;

  start(): void {
    const { request, response, verdict } = this;
    const { gate } = this.application;
    const isGone =
      response.destroyed || request.socket?.destroyed || (request.httpVersionMajor === 2 && request.aborted);
    const refusal = isGone ? undefined : gate.checkStreams(verdict);
    if (verdict.exempt) {
      gate.count(verdict.class, 'exempt');
      this.proceed(undefined);
    } else if (isGone) gate.count(verdict.class, 'abandoned');
    else if (refusal !== undefined) {
      gate.count(verdict.class, refusal.reason);
      this.refuse(refusal);
    } else if (!awaitsSmallBody(request)) this.queue(true);
    else {
      this.watchResponse();
      this.countAsStream(true);
      readAhead(request).then(() => this.stream !== undefined && this.queue(false));
    }
  }

  evict(refusal: Refusal): void {
    const { response } = this;
    this.countAsStream(false);
    this.eviction = refusal;
    // Once the application has the request, the response is the application's to write.
    if (this.ticket !== undefined || response.headersSent) cut(response);
    else {
      response.shouldKeepAlive = false;
      this.refuse(refusal);
    }
  }

  /** Notes that the handler has returned a promise, or that it turns out to wait for nothing but the response. */
  awaitHandler(pending: boolean): void {
    if (this.handler === 'ended') return;
    this.handler = pending ? 'pending' : 'called';
    this.endIfDone();
  }

  handlerEnded(): void {
    this.handler = 'ended';
    this.endIfDone();
  }

  /** Looks at an admitted request, `elapsedMs` after the last look, for a slot that is held to no purpose. */
  inspect(elapsedMs: number, now: number): void {
    const { request, response, overAt } = this;
    if (this.ticket?.state !== 'running') return;
    if (overAt !== undefined && now - overAt >= this.application.policy.timeouts.response) {
      this.end();
      return;
    }
    const uploading = awaitsUpload(request);
    const unread = overAt === undefined && (response.writableNeedDrain || response.writableEnded);
    const isSocket = 'upgrade' in request && request.upgrade === true;
    if (!uploading && (this.verdict.holdStreams || !(unread || isSocket))) return;
    this.stalledMs += elapsedMs;
    if (this.stalledMs < PATIENCE_MS && !isSocket) return;
    if (uploading) holdEnd(request, (letGo) => this.retakeSlot(letGo));
    this.giveSlotBack();
  }

  /** Called when the client has left a handler that has not answered, to learn when it does. */
  protected watchForAnswer(onAnswer: () => void): void {
    beforeCall(this.response, 'end', onAnswer);
  }

  private queue(watch: boolean): void {
    this.countAsStream(false);
    const ticket = this.application.gate.submit(this.verdict);
    this.ticket = ticket;
    if (watch && ticket.state !== 'refused') this.watchResponse();
    if (ticket.state === 'refused') {
      this.onDecision(ticket);
      return;
    }
    // A promise keeps the request's own async context, and the application's code out of the scheduler's stack.
    const decided =
      ticket.state === 'waiting'
        ? new Promise<void>((resolve) => (ticket.onDecision = resolve))
        : afterReads();
    decided.then(() => this.onDecision(ticket));
  }

  private onDecision(ticket: Ticket): void {
    const { response, application, verdict } = this;
    if (this.overAt !== undefined) return;
    if (ticket.refusal !== undefined) {
      this.refuse(ticket.refusal);
      return;
    }
    this.handler = 'called';
    application.watch(this);
    if (!verdict.holdStreams) onEventStream(response, (status) => this.onEventStream(status));
    if (ticket.limits.some(({ count }) => count === 'bytes'))
      countBytes(response, (bytes) => (this.bytes += bytes));
    this.proceed(application.gate.fieldsOf(ticket));
  }

  private refuse(refusal: Refusal): void {
    // The application may have answered meanwhile, on a timeout of its own.
    if (!this.response.headersSent)
      this.answer(this.application.gate.refuse(this.incoming, refusal, this.ticket));
  }

  private onEventStream(status: number): void {
    if (this.request.method === 'POST') this.application.gate.warnOfPostStream(this.incoming);
    this.giveSlotBack(status);
  }

  /** `status` is that of a stream's head, which is the handler's answer. Without it, nothing is learnt of the handler. */
  private giveSlotBack(status?: number): void {
    if (this.ticket?.state !== 'running') return;
    this.application.engine.giveSlotBack(this.ticket, this.outcomeFor(this.ticket, status), status);
    if (this.overAt === undefined) this.countAsStream(true);
    else this.end();
  }

  private retakeSlot(then: () => void): void {
    const ticket = this.ticket as Ticket;
    const taken = (): void => {
      this.stalledMs = 0;
      this.countAsStream(false);
      then();
    };
    this.application.engine.retakeSlot(ticket);
    if (ticket.state === 'returning') ticket.onDecision = taken;
    else taken();
  }

  private watchResponse(): void {
    onResponseOver(this.request, this.response, () => this.onOver());
  }

  private onOver(): void {
    const { application, response } = this;
    this.overAt = application.engine.clock.now();
    this.answered = response.headersSent || response.writableEnded;
    this.countAsStream(false);
    if (this.ticket === undefined)
      application.gate.count(this.verdict.class, this.eviction?.reason ?? 'abandoned');
    const working = this.ticket?.state === 'running' && this.handler !== 'not-called';
    if (!working || (application.policy.cancelOnLeave && !response.writableEnded)) {
      this.end();
      return;
    }
    if (!this.answered) {
      this.watchForAnswer(() => {
        this.answered = true;
        this.endIfDone();
      });
    }
    this.endIfDone();
  }

  private endIfDone(): void {
    const { handler } = this;
    if (this.overAt !== undefined && (handler === 'ended' || (handler === 'called' && this.answered)))
      this.end();
  }

  private end(): void {
    const { ticket, application, response, bytes } = this;
    if (ticket === undefined) return;
    application.unwatch(this);
    const status = response.headersSent ? response.statusCode : undefined;
    const outcome = this.outcomeFor(ticket, response.writableEnded ? status : undefined);
    application.engine.end(ticket, { status, bytes, ...this.reported() }, outcome);
  }

  private outcomeFor({ startedAt }: Ticket, status: number | undefined): Outcome {
    if (status === undefined) return 'ignore';
    const outcome = this.reported()?.outcome ?? outcomeOf(status);
    if (this.stalledMs === 0) return outcome;
    return discountWaiting(outcome, this.stalledMs, this.application.engine.clock.now() - startedAt);
  }

  private countAsStream(isStream: boolean): void {
    const { streams } = this.application.gate;
    if (isStream) this.stream ??= streams.open(this.verdict, this);
    else if (this.stream !== undefined) {
      streams.close(this.stream);
      this.stream = undefined;
    }
  }
}
