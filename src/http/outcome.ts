import type { Outcome } from '../core/capacity/state.js';

/** The part of a request's time that may be spent waiting on its client before that time says nothing of the backend. */
const NEGLIGIBLE = 1 / 10;

/** A success that was as slow as its client teaches nothing. A failure is the backend's all the same. */
export function discountWaiting(outcome: Outcome, waitedMs: number, heldMs: number): Outcome {
  return outcome === 'ok' && waitedMs > heldMs * NEGLIGIBLE ? 'ignore' : outcome;
}

/** What a response's status says about the backend's health. */
export function outcomeOf(status: number): Outcome {
  return status === 429 || status === 503 ? 'overload' : 'ok';
}
