import { type LimitStatus, RefusedError } from '../../limits/refusal.js';
import { watchAbort } from '../../util/abort-watch.js';
import type { Settlement } from '../capacity/settlement.js';
import type { Ticket } from '../capacity/state.js';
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

export type Task<T> = (context: TaskContext) => T | PromiseLike<T>;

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

/** Turns the engine's tickets into the promises of `run` and `acquire`. */
export class Claims {
  /** Callers that have been told of a decision, and have yet to wake. A later caller must not start before them. */
  private waking = 0;

  constructor(private readonly engine: Engine) {}

  async run<T>(ticket: Ticket, signal: AbortSignal | undefined, task: Task<T>): Promise<T> {
    if (ticket.state === 'waiting' || this.waking > 0) {
      await this.decision(ticket, signal);
      this.waking--;
    }
    this.checkMayRun(ticket, signal);
    const context = new Context(signal);
    let value: T;
    try {
      value = await task(context);
    } catch (error) {
      this.engine.end(ticket, { outcome: 'ignore', ...context.settlement });
      throw error;
    }
    this.engine.end(ticket, context.settlement);
    return value;
  }

  async acquire(ticket: Ticket, signal: AbortSignal | undefined): Promise<Permit> {
    const { engine } = this;
    if (ticket.state === 'waiting' || this.waking > 0) {
      await this.decision(ticket, signal);
      this.waking--;
    }
    this.checkMayRun(ticket, signal);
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
    return { limits: engine.limitsOf(ticket), release };
  }

  /**
   * Resolves when a ticket has stopped waiting, or its caller has aborted it. Awaiting it gives the caller's work its
   * own async context, and keeps it out of the stack of whoever made room.
   */
  private decision(ticket: Ticket, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.waking++;
        resolve();
      };
      if (ticket.state !== 'waiting') wake();
      else ticket.onDecision = signal === undefined ? wake : this.alsoOnAbort(ticket, signal, wake);
    });
  }

  private alsoOnAbort(ticket: Ticket, signal: AbortSignal, wake: () => void): () => void {
    const finish = (): void => {
      unwatch();
      wake();
    };
    const unwatch = watchAbort(signal, () => {
      this.engine.end(ticket);
      finish();
    });
    return finish;
  }

  private checkMayRun(ticket: Ticket, signal: AbortSignal | undefined): void {
    const { engine } = this;
    if (ticket.refusal !== undefined) throw new RefusedError(ticket.refusal, engine.limitsOf(ticket));
    if (!signal?.aborted) return;
    engine.end(ticket, { outcome: 'ignore' });
    throw signal.reason;
  }
}
