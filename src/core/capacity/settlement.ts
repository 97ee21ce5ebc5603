/** What a request's work says about the backend's health. */
export type Outcome = 'ok' | 'overload' | 'ignore';

/** What is known of a request only once it has run. */
export interface Settlement {
  /** The true cost. Without it the estimate stands. */
  cost?: number | undefined;
  outcome?: Outcome | undefined;
  /** The response's status and the size of its body. */
  status?: number | undefined;
  bytes?: number | undefined;
}
