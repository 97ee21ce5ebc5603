import { LRUCache } from 'lru-cache';
import { RefusedError, refusalOf } from '../../limits/refusal.js';
import type { JwtPolicy } from '../../policy/access-schema.js';
import { fieldReaderOf } from '../identity.js';
import type { Incoming, Token } from '../incoming.js';
import { WorkQueue } from '../work-queue.js';
import { Keys, RETRY_MS } from './keys.js';
import { FAILURES, hasExpired, verify } from './verify.js';

const LONGEST_TOKEN = 16 * 1024;
/** AWS's load balancer pads each part, and signs the padding. */
const SHAPE = /^[\w-]+={0,2}\.[\w-]+={0,2}\.[\w-]+={0,2}$/;
/** The tokens that are remembered may be this long together. Their claims take a few times as much. */
const MOST_REMEMBERED = 32 * 2 ** 20;

/** Reads a request's token, without its scheme. */
export function tokenReaderOf({ from }: JwtPolicy): (request: Incoming) => string | undefined {
  const read = fieldReaderOf(from);
  return (request) => read(request)?.replace(/^bearer\s+/i, '') || undefined;
}

/**
 * Finds the claims of requests. A good token is verified once and then remembered, so its requests cost a look-up.
 * New tokens wait in a fair queue, so a flood of forged ones takes no more than its share of the work.
 */
export class Verifier {
  private readonly remembered = new LRUCache<string, Token>({
    maxSize: MOST_REMEMBERED,
    sizeCalculation: (_, token) => token.length + 200,
  });
  private readonly underWay = new Map<string, Promise<Token>>();
  private readonly queue = new WorkQueue({ capacity: { concurrency: 2 }, queue: { depth: 256 } });
  private readonly keys: Keys;
  private readonly read: (request: Incoming) => string | undefined;

  /** Throws a PolicyError if a key is bad. If the keys cannot be read later, `onProblem` hears of it. */
  constructor(
    readonly policy: JwtPolicy,
    onProblem: (error: Error) => void,
    former?: Verifier,
  ) {
    this.read = tokenReaderOf(policy);
    // A key may have been withdrawn, and its tokens must go with it.
    this.keys = new Keys(policy, { onProblem, onChange: () => this.remembered.clear() }, former?.keys);
  }

  /** What is known of a request's token, or a promise of that, which does not reject. Undefined if it has none. */
  check(
    request: Incoming,
    addressOf: (request: Incoming) => string | undefined,
  ): Token | Promise<Token> | undefined {
    const token = this.read(request);
    if (token === undefined) return undefined;
    const known = this.remembered.get(token);
    if (known !== undefined) {
      if (!hasExpired(known.claims ?? {})) return known;
      this.remembered.delete(token);
      return { failure: FAILURES.exp };
    }
    if (token.length > LONGEST_TOKEN) return { failure: FAILURES.large };
    if (!SHAPE.test(token)) return { failure: FAILURES.malformed };
    let checking = this.underWay.get(token);
    if (checking === undefined) {
      checking = this.checkNew(token, addressOf(request)).finally(() => this.underWay.delete(token));
      this.underWay.set(token, checking);
    }
    return checking;
  }

  close(): void {
    this.keys.close();
  }

  private async checkNew(token: string, address: string | undefined): Promise<Token> {
    try {
      const { current } = this.keys;
      const first = await this.queue.run(address, () => this.verifyNow(token));
      if (first.failure !== FAILURES.unknownKey) return first;
      await this.keys.refetch();
      if (this.keys.current !== current) return await this.queue.run(address, () => this.verifyNow(token));
      return this.keys.isFailing ? { refusal: refusalOf('keys', RETRY_MS) } : first;
    } catch (error) {
      // It may be a good token, so its sender is asked to come back, and not told that it is bad.
      const { reason, retryAfterMs } = error as RefusedError;
      return error instanceof RefusedError
        ? { refusal: refusalOf(reason, retryAfterMs) }
        : { failure: FAILURES.malformed };
    }
  }

  private async verifyNow(token: string): Promise<Token> {
    const { current } = this.keys;
    const result = await verify(token, current, this.policy);
    // Copied, since a slice would keep the whole of a Cookie header alive.
    if (result.claims && current === this.keys.current)
      this.remembered.set(Buffer.from(token).toString(), result);
    return result;
  }
}
