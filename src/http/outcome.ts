import type { Outcome } from '../core/capacity/settlement.js';

/** What a response's status says about the backend's health. */
export function outcomeOf(status: number): Outcome {
  return status === 429 || status === 503 ? 'overload' : 'ok';
}
