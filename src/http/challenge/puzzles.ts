import { createHmac, randomBytes, randomInt, scrypt, timingSafeEqual } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { MINUTE } from '../../policy/units.js';
import { WorkQueue } from '../work-queue.js';
import { BASE_RANGE, KEY_BYTES, type Puzzle, SCRYPT } from './protocol.js';

/** No token of ours is longer, so a longer one is refused unread. */
const LONGEST_TOKEN = 300;

type Purpose = 'pass' | 'puzzle';

function signatureOf(secret: string, purpose: Purpose, payload: string, proof: string): string {
  return createHmac('sha256', secret).update(`${purpose}.${payload}.${proof}`).digest('base64url');
}

/** Puts a value in a token that its holder can read but not change. The first secret signs, and any of them verifies. */
export class Signer {
  constructor(private readonly secrets: readonly string[]) {}

  /** `proof` is signed but left out of the token, so the token opens only for someone who has found it. */
  sign(purpose: Purpose, value: unknown, proof = ''): string {
    const payload = Buffer.from(JSON.stringify(value)).toString('base64url');
    return `${payload}.${signatureOf(this.secrets[0] as string, purpose, payload, proof)}`;
  }

  open<Value>(purpose: Purpose, token: string, proof = ''): Value | undefined {
    const [, payload, signature] =
      (token.length <= LONGEST_TOKEN && /^([\w-]+)\.([\w-]{43})$/.exec(token)) || [];
    if (payload === undefined || signature === undefined) return undefined;
    const given = Buffer.from(signature);
    const isSignedBy = (secret: string): boolean =>
      timingSafeEqual(given, Buffer.from(signatureOf(secret, purpose, payload, proof)));
    return this.secrets.some(isSignedBy)
      ? JSON.parse(Buffer.from(payload, 'base64url').toString())
      : undefined;
  }
}

const PASSES_PER_DOUBLING = 4;
/** The hardest puzzle, as a multiple of the easiest. */
export const MOST_DIFFICULTY = 32;
const MOST_PASSES = PASSES_PER_DOUBLING * Math.log2(MOST_DIFFICULTY);
const HALF_LIFE_MS = 10 * MINUTE;
const MOST_NETWORKS = 20_000;

/** A count of passes that fades with time. */
interface Recent {
  passes: number;
  at: number;
}

function passesOf(recent: Recent | undefined, now: number): number {
  return recent === undefined ? 0 : recent.passes * 0.5 ** ((now - recent.at) / HALF_LIFE_MS);
}

/** How hard each network's next puzzle is, as a multiple of the easiest. It grows with the passes earned there lately. */
export class Difficulty {
  private readonly networks = new LRUCache<string, Recent>({ max: MOST_NETWORKS });
  /** All counts fade alike, so the highest stays the highest until another grows past it. */
  private highest: Recent | undefined = undefined;

  of(network: string, now: number): number {
    return 2 ** (passesOf(this.networks.get(network), now) / PASSES_PER_DOUBLING);
  }

  /** That of the network that has it hardest. */
  greatest(now: number): number {
    return 2 ** (passesOf(this.highest, now) / PASSES_PER_DOUBLING);
  }

  notePass(network: string, now: number): void {
    const passes = Math.min(MOST_PASSES, passesOf(this.networks.get(network), now) + 1);
    const recent = { passes, at: now };
    this.networks.set(network, recent);
    if (passes > passesOf(this.highest, now)) this.highest = recent;
  }
}

/** What a puzzle's token says of it. Its `id` is its salt, and becomes that of the pass. */
export interface PuzzleTerms {
  id: string;
  network: string;
  difficulty: number;
  madeAt: number;
}

function keyOf(guess: number, salt: string): Promise<string> {
  return new Promise((resolve, reject) =>
    scrypt(`${guess}`, salt, KEY_BYTES, SCRYPT, (error, key) =>
      error ? reject(error) : resolve(key.toString('hex')),
    ),
  );
}

/**
 * Makes puzzles. The maker picks the number and works out its key, so that checking an answer takes only a signature.
 *
 * That one key costs a few milliseconds, outside the event loop. So requests for puzzles have a fair queue of their own,
 * which bounds the work that a flood of them can cause, and lets a visitor pass it.
 */
export class Puzzles {
  private readonly queue = new WorkQueue({
    capacity: { concurrency: 1, rate: '100/s' },
    queue: { depth: 8 },
  });

  /** Rejects with a RefusedError if too many are asked for. `termsOf` is called in the request's turn. */
  make(address: string, signer: Signer, termsOf: () => Omit<PuzzleTerms, 'id'>): Promise<Puzzle> {
    return this.queue.run(address, async () => {
      const terms: PuzzleTerms = { id: randomBytes(12).toString('base64url'), ...termsOf() };
      const range = Math.round(BASE_RANGE * terms.difficulty);
      const key = await keyOf(randomInt(range), terms.id);
      const [target, proof] = [key.slice(0, KEY_BYTES), key.slice(KEY_BYTES)];
      return { token: signer.sign('puzzle', terms, proof), salt: terms.id, target, range, scrypt: SCRYPT };
    });
  }
}
