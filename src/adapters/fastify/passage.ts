import type { FastifyInstance, FastifyReply, FastifyRequest, RouteHandlerMethod } from 'fastify';
import type { SettlementCollector } from '../../core/api/report.js';
import type { Settlement } from '../../core/capacity/settlement.js';
import type { Answer } from '../../http/answers.js';
import type { Application } from '../../http/application/application.js';
import { isThenable } from '../../http/application/identified.js';
import { Passage } from '../../http/application/passage.js';
import { beforeCall } from '../../http/application/taps.js';
import type { Incoming } from '../../http/incoming.js';
import type { Verdict } from '../../http/rules.js';

export const PASSAGE = Symbol('fairlane.passage');
export const REPORT = Symbol('fairlane.report');

export type Decorated = FastifyRequest & {
  [PASSAGE]?: FastifyPassage | null;
  [REPORT]?: SettlementCollector | null;
};

export class FastifyPassage extends Passage {
  /** The handler has returned or awaited the reply, which settles when the client leaves, whatever still runs. */
  awaitsReply = false;

  constructor(
    application: Application,
    private readonly reply: FastifyReply,
    incoming: Incoming,
    verdict: Verdict,
    private readonly done: () => void,
  ) {
    super(application, reply.request.raw, reply.raw, incoming, verdict);
  }

  protected proceed(fields: Record<string, string> | undefined): void {
    if (fields !== undefined) this.reply.headers(fields);
    this.done();
  }

  protected answer({ status, headers, body }: Answer): void {
    this.reply.code(status).headers(headers).send(body);
  }

  protected reported(): Settlement | undefined {
    return (this.reply.request as Decorated)[REPORT]?.settlement;
  }

  protected override watchForAnswer(onAnswer: () => void): void {
    super.watchForAnswer(onAnswer);
    beforeCall(this.reply, 'send', onAnswer);
  }
}

function noteAwaited(this: FastifyReply, ...callbacks: Parameters<FastifyReply['then']>): void {
  const passage = (this.request as Decorated)[PASSAGE] as FastifyPassage;
  if (!this.sent) {
    passage.awaitsReply = true;
    passage.awaitHandler(false);
  }
  (Object.getPrototypeOf(this) as FastifyReply).then.apply(this, callbacks);
}

/** Wraps a handler so that its passage learns when it ends. */
export function watched(handler: RouteHandlerMethod): RouteHandlerMethod {
  return function (this: FastifyInstance, request, reply) {
    const passage = (request as Decorated)[PASSAGE];
    if (!passage) return handler.call(this, request, reply);
    // biome-ignore lint/suspicious/noThenProperty: a reply is already a thenable
    reply.then = noteAwaited;
    const result = handler.call(this, request, reply);
    if (result === reply || passage.awaitsReply || !isThenable(result)) return result;
    // Any other thenable, such as a query builder, would do its work again for a second listener.
    const promise = Promise.resolve(result);
    passage.awaitHandler(true);
    promise.then(
      () => passage.awaitsReply || passage.handlerEnded(),
      () => passage.handlerEnded(),
    );
    return promise;
  };
}
