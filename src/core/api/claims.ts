import { type LimitStatus, RefusedError } from '../../limits/refusal.js';
import { watchAbort } from '../../util/abort-watch.js';
import type { Settlement, Ticket } from '../capacity/ticket.js';
import type { Engine } from '../engine/engine.js';
import { checkSettlement } from './arguments.js';
import { reporterTo } from './report.js';

export interface TaskContext {
  readonly signal: AbortSignal;
  /** Says what is known only after the work. It is settled when the task ends. */
  report(settlement: Settlement): void;
}

/** A slot, held until it is released. */
export interface Permit {
  readonly limits: readonly LimitStatus[];
  /** Frees the slot. A second call does nothing. */
  release(settlement?: Settlement): void;
}

class Context implements TaskContext {
  settlement: Settlement | undefined = undefined;

  constructor(private given: AbortSignal | undefined) {}

  get signal(): AbortSignal {
    this.given ??= new AbortController().signal;
    return this.given;
  }

  get report(): TaskContext['report'] {
    return reporterTo(this);
  }
}

/**
 * Calls `decide` when a ticket has stopped waiting, or its caller has aborted it. The promise between gives it the
 * caller's async context, and keeps it out of the stack of whoever made room.
 */
function whenDecided(
  engine: Engine,
  ticket: Ticket,
  signal: AbortSignal | undefined,
  decide: () => void,
): void {
  if (ticket.state !== 'waiting') {
    decide();
    return;
  }
  new Promise<void>((resolve) => {
    ticket.onDecision = signal === undefined ? resolve : alsoOnAbort(engine, ticket, signal, resolve);
  }).then(decide);
}

function alsoOnAbort(engine: Engine, ticket: Ticket, signal: AbortSignal, resolve: () => void): () => void {
  const finish = (): void => {
    unwatch();
    resolve();
  };
  const unwatch = watchAbort(signal, () => {
    engine.end(ticket);
    finish();
  });
  return finish;
}

/** Says whether a decided ticket may run. If not, `reject` has been told why. */
function mayRun(
  engine: Engine,
  ticket: Ticket,
  signal: AbortSignal | undefined,
  reject: (error: unknown) => void,
): boolean {
  if (ticket.refusal !== undefined) reject(new RefusedError(ticket.refusal, engine.limitsOf(ticket)));
  else if (signal?.aborted) {
    engine.end(ticket, { outcome: 'ignore' });
    reject(signal.reason);
  } else return true;
  return false;
}

/** Runs a task in its ticket's turn. An async function would read better, and costs a promise and a frame more. */
export function run<T>(
  engine: Engine,
  ticket: Ticket,
  signal: AbortSignal | undefined,
  task: (context: TaskContext) => T | PromiseLike<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    whenDecided(engine, ticket, signal, () => {
      if (!mayRun(engine, ticket, signal, reject)) return;
      const context = new Context(signal);
      let result: Promise<T>;
      try {
        result = Promise.resolve(task(context));
      } catch (error) {
        result = Promise.reject(error);
      }
      result.then(
        (value) => {
          engine.end(ticket, context.settlement);
          resolve(value);
        },
        (error) => {
          engine.end(ticket, { outcome: 'ignore', ...context.settlement });
          reject(error);
        },
      );
    });
  });
}

export function acquire(engine: Engine, ticket: Ticket, signal: AbortSignal | undefined): Promise<Permit> {
  const release = (settlement: Settlement = {}): void => {
    if (ticket.state === 'ended') return;
    try {
      checkSettlement(settlement);
      engine.end(ticket, settlement);
    } finally {
      // A bad settlement is the caller's error, but it must not cost a slot.
      engine.end(ticket);
    }
  };
  return new Promise((resolve, reject) => {
    whenDecided(engine, ticket, signal, () => {
      if (mayRun(engine, ticket, signal, reject)) resolve({ limits: engine.limitsOf(ticket), release });
    });
  });
}
