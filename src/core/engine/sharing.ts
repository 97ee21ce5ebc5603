import type { Limit } from '../../limits/limit.js';
import type { Budget, Payer } from '../admission/budgets.js';
import type { Ticket } from '../capacity/state.js';

/** One of a gateway's servers, as the store's leases see it. */
export interface LeasedServer {
  readonly name: string;
  readonly concurrency: number;
  /** How many slots of it the gateway would use just now if it were alone, and how many it does use. */
  readonly usable: number;
  readonly load: number;
  lease: number;
}

/** A gateway's servers. Call `Sharing.configure` when one is added or its `concurrency` changes. */
export interface LeasedServers {
  readonly servers: readonly LeasedServer[];
  /** Whether a request that holds a slot is waiting for room that this server could give it. */
  isAwaited(server: LeasedServer): boolean;
  /** Puts their leases in force. It may be called in the middle of a dispatch, so it starts and ends nothing. */
  followLeases(): void;
}

/** What the engine needs of whatever shares its policy with other schedulers. */
export interface Sharing {
  /** Whether the store answers, and how many schedulers were last known to share it. */
  readonly up: boolean;
  readonly gateways: number;
  /** How many more have a share of the capacity kept for them, though the store does not hear from them. */
  readonly missing: number;
  /** How many keys the store has dropped for want of memory. */
  readonly evictions: number;
  /** Resolves when the store has answered or failed for the first time. */
  readonly started: Promise<void>;
  /** The requests that wait for the store's verdict. They are in no queue yet. */
  readonly asking: ReadonlySet<Ticket>;
  /** Has the engine admit or refuse a new request: at once if it can, and otherwise when the store has answered. */
  judge(ticket: Ticket, now: number): void;
  /** Stops waiting for the verdict on a request. Says whether it was waiting for one. */
  withdraw(ticket: Ticket): boolean;
  /** Takes away capacity whose lease has expired. It comes before anything starts, since a timer may come too late. */
  checkLeases(now: number): void;
  /** Follows a new policy. */
  configure(): void;
  publishWeight(className: string, weight: number): void;
  /** Takes a name for `ms`. False if another scheduler has taken it; true also if the store cannot tell. */
  claim(name: string, ms: number): Promise<boolean>;
  /** What the store has left of each limit. Undefined if it does not answer. */
  budgetsOf(payer: Payer, limits: readonly Limit[]): Promise<Budget[] | undefined>;
  /** Gives a payer's budgets back in the store, and tells the other schedulers. False if the store does not answer. */
  reset(payer: Payer, limits: readonly Limit[]): Promise<boolean>;
  close(): Promise<void>;
}

/** Is told once when trouble begins, with the cause, and once when the store or a missing gateway is back. `error` is for what an operator must change. */
export type StoreListener = (message: string, cause: Error | undefined, level?: 'warn' | 'error') => void;
