import { systemClock as clock } from '../util/clock.js';
import { backoffMs } from './advice.js';
import type { Host } from './host.js';
import type { Message } from './message.js';
import type { Settings } from './options.js';
import { followsHere, isRedirect, markRedirected, nextHop } from './redirects.js';
import { repeatsAfterError, repeatsAfterResponse } from './repeats.js';
import { sleep } from './signals.js';

export interface Client extends Settings {
  fetch: typeof fetch;
  hostOf(url: URL): Host;
}

/** Frees the connection of a response that nobody will read. */
function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(() => {});
}

/** One call of the polite fetch. Its retries and its time to wait are shared by all its hops. */
export class Call {
  private hops = 0;
  private repeats = 0;
  private waited = 0;

  constructor(
    private readonly client: Client,
    private readonly signal: AbortSignal | undefined,
  ) {}

  async follow(first: Message): Promise<Response> {
    for (let message = first; ; this.hops++) {
      const response = await this.persist(message);
      if (!followsHere(message) || !isRedirect(response)) {
        return this.hops > 0 ? markRedirected(response) : response;
      }
      discard(response);
      message = nextHop(message, response, this.hops);
    }
  }

  /** Sends one hop until it has an answer to keep, or may not be repeated. */
  private async persist(message: Message): Promise<Response> {
    const { retries, maxWait } = this.client;
    // The last refusal stays unread until its repeat really starts, since until then it may be the result.
    let refusal: Response | undefined;
    let fault: unknown;
    let failedAt: number | undefined;
    const send = (): Promise<Response> => {
      if (failedAt !== undefined) this.waited += clock.now() - failedAt;
      discard(refusal);
      refusal = undefined;
      return this.send(message);
    };

    for (; ; this.repeats++) {
      try {
        this.signal?.throwIfAborted();
        const response = await this.client.hostOf(message.url).run(send, {
          signal: this.signal,
          ahead: this.hops + this.repeats > 0,
          deadline: failedAt === undefined ? Infinity : failedAt + maxWait - this.waited,
        });
        if (response === undefined) break;
        if (this.repeats >= retries || !repeatsAfterResponse(message, response)) return response;
        refusal = response;
        failedAt = clock.now();
      } catch (error) {
        discard(refusal);
        if (this.repeats >= retries || !repeatsAfterError(message, error)) throw error;
        const backoff = backoffMs(this.repeats);
        if (this.waited + backoff > maxWait) throw error;
        fault = error;
        failedAt = clock.now();
        await sleep(backoff, this.signal);
      }
    }
    if (refusal === undefined) throw fault;
    return refusal;
  }

  private async send(message: Message): Promise<Response> {
    const { url, method, headers, body, init } = message;
    const { fetch } = this.client;
    const redirect = followsHere(message) ? 'manual' : init.redirect;
    return fetch(url.href, { ...init, method, headers, body, redirect, duplex: 'half', signal: this.signal });
  }
}
