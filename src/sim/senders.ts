import { type Headers, Incoming } from '../http/incoming.js';
import { retryAfterSeconds } from '../limits/refusal.js';
import { SECOND } from '../policy/units.js';
import { addressOf, BROWSER_HEADERS, Passes } from './browsers.js';
import { exponential, type Random, seededRandom } from './random.js';
import type { Result } from './results.js';
import type { Population } from './scenario.js';
import type { Simulation } from './simulation.js';
import { drawWork } from './work.js';

/** How soon a client that is turned away can be back. Without it, no time would ever pass. */
const TURNAROUND_MS = 1;
const DEFAULT_RETRIES = 3;

/**
 * Sends a population's requests. Its plan depends on the seed and the population's name only, so that two policies, or two
 * scenarios that share the population, are given the same requests.
 */
export class Senders {
  private readonly random: Random;
  private readonly headers: Headers;
  /** Only if the policy has a challenge. */
  private readonly passes: Passes | undefined;
  private arrivals = 0;
  private keys = 0;

  constructor(
    private readonly population: Population,
    private readonly simulation: Simulation,
    seed: number,
    private readonly stopAt: number,
  ) {
    this.random = seededRandom(`${seed}:${population.name}`);
    const headers = { ...(population.browser && BROWSER_HEADERS), ...population.request.headers };
    this.headers = Object.fromEntries(
      Object.entries(headers).map(([name, text]) => [name.toLowerCase(), text]),
    );
    const { challenge, clock } = simulation;
    const luck = seededRandom(`${seed}:${population.name}:puzzles`);
    this.passes = challenge && new Passes(population, challenge, clock, luck);
  }

  start(): void {
    const { start, count, rate, burst = 1, concurrency = 0, arrivals } = this.population;
    for (let loop = 0; loop < count * concurrency; loop++) this.after(start, () => this.loop(loop % count));
    if (rate === undefined) return;
    // The clients' streams add up to one, in which each arrival is a random client's, or the next one's.
    const meanGap = (rate.windowMs * burst) / (rate.amount * count);
    const gap = (): number => (arrivals === 'even' ? meanGap : exponential(meanGap, this.random));
    const arrive = (): void => {
      this.after(gap(), arrive);
      const inTurn = arrivals === 'even' || count === 1;
      const client = inTurn ? this.arrivals++ % count : Math.floor(this.random() * count);
      for (let sent = 0; sent < burst; sent++) this.request(client);
    };
    this.after(start + gap() * (arrivals === 'even' ? this.random() : 1), arrive);
  }

  private loop(client: number): void {
    const { think = 0 } = this.population;
    this.request(client, (result) => {
      this.after(Math.max(think, result.fate === 'served' ? 0 : this.pauseAfter(result)), () =>
        this.loop(client),
      );
    });
  }

  /** Sends a request, and its repeats. `then` gets the result of the last. */
  private request(sender: number, then?: (result: Result) => void): void {
    const { population, passes, simulation } = this;
    const { method, path } = population.request;
    const client = this.clientOf(sender);
    const address = addressOf(population, client);
    const incoming = new Incoming(method.toUpperCase(), path, this.headers, address, this.keyOf(client));
    incoming.token = population.claims && { claims: population.claims };
    let retries = population.retry === 'never' ? 0 : (population.retries ?? DEFAULT_RETRIES);
    const send = (pass = passes?.of(client) ?? incoming.pass): void => {
      incoming.pass = pass;
      simulation.send(request);
    };
    const solves = (result: Result): boolean | undefined =>
      passes?.solve(client, (pass, isFirst) => {
        if (isFirst) simulation.countSolved(result, population.name);
        send(pass);
      });
    const onResult = (result: Result): void => {
      if (result.refusal?.reason === 'challenged' && solves(result)) return;
      if (result.fate === 'served' || retries-- === 0) then?.(result);
      else this.after(this.pauseAfter(result), () => send());
    };
    const request = {
      incoming,
      group: population.group,
      class: population.class,
      cost: population.cost,
      workMs: drawWork(population.work, this.random),
      usesSlot: population.usesSlot,
      timeoutMs: population.timeout,
      population: population.name,
      onResult,
    };
    send();
  }

  /** The backend's own 503 has no `Retry-After`, so a polite client waits a second. */
  private pauseAfter({ refusal }: Result): number {
    if (this.population.retry !== 'retry-after') return TURNAROUND_MS;
    return (refusal === undefined ? 1 : retryAfterSeconds(refusal)) * SECOND;
  }

  /** The number, from 0, of the client that a sender appears as. */
  private clientOf(sender: number): number {
    const { rotate } = this.population;
    if (rotate === false) return sender;
    return rotate === true ? this.keys++ : Math.floor(this.random() * rotate);
  }

  private keyOf(client: number): string {
    const { name, count, rotate } = this.population;
    return rotate === false && count === 1 ? name : `${name}-${client + 1}`;
  }

  private after(ms: number, act: () => void): void {
    const { clock } = this.simulation;
    if (clock.now() + ms < this.stopAt) clock.setTimer(act, ms);
  }
}
