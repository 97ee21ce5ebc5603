import type { Engine } from '../core/engine/engine.js';
import type { Limit } from '../limits/limit.js';

/** Since the start: requests by what came of their token, and failures to read the keys again. */
export interface JwtCounts {
  tokens: Record<'verified' | 'failed' | 'refused', number>;
  keyFailures: number;
}

/** What the metrics and the admin API read of a gate. They import this and not the gate, so as to load none of its libraries. */
export interface GateReadings {
  /** Only while it is on. */
  readonly challenge: { solved: number; failed: number; readonly greatestDifficulty: number } | undefined;
  readonly jwtCounts: JwtCounts;
  readonly bodies: { readonly held: number };
  /** The limits that an application's routes add to the policy's, each with its route, as in `GET /search`. */
  readonly routeLimits: ReadonlyMap<Limit, string>;
}

/** The gate of each scheduler that has one. */
export const gates = new WeakMap<Engine, GateReadings>();
