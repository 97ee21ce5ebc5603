import type { Payer } from '../core/admission/budgets.js';
import type { StoreListener } from '../core/engine/sharing.js';
import type { Limit } from '../limits/limit.js';

/** A gateway that has not reported for this long is gone, and so are its leases. */
export const LEASE_MS = 2000;

/** What a request needs of one limit to pass, and what it then spends. */
export interface Charge {
  limit: Limit;
  needed: number;
  amount: number;
  /** Only says whether the request would pass, and spends nothing. */
  isCheckOnly?: boolean;
}

/** Where a payer stands under one limit, after a request was judged. */
export interface Standing {
  /** How long the request would have had to wait. 0 if it passed this limit. */
  waitMs: number;
  remaining: number;
  resetMs: number;
  /** The time until it is out of debt. 0 if it is in none. */
  debtMs: number;
}

/** `at` is on the store's clock. There is a standing for each charge. */
export interface Judgement {
  at: number;
  standings: Standing[];
}

/** A change to what was spent at `spentAt`; without that, a new spend. */
export interface Correction {
  limit: Limit;
  difference: number;
  spentAt: number | undefined;
  /** If that spend has left its window, a rise is spent now. */
  carriesOver?: boolean;
}

/** A gateway's bid for part of one cap. `inUse` stays its own even if it is granted less. */
export interface Bid {
  name: string;
  total: number;
  wanted: number;
  inUse: number;
}

export interface Exchanged {
  at: number;
  /** For each bid, as much as the other gateways leave free. */
  granted: number[];
  /** The last report of each other live gateway, by its id, and when its leases expire. */
  reports: Map<string, { text: string; expiresAt: number }>;
}

/** One scheduler's connection to the store. Every call settles within the store's deadline. */
export interface StoreConnection {
  /** How many keys the store has dropped for want of memory. */
  readonly evictions: { readonly count: number };
  /** In one step: spends on the enforced limits if they all pass, and on the dry ones if those pass too. */
  charge(payer: Payer, charges: readonly Charge[]): Promise<Judgement>;
  /** Gives the standing after each correction. Several may be for one limit. */
  correct(payer: Payer, corrections: readonly Correction[]): Promise<Judgement>;
  /** Gives the standing under each limit, and changes no balance. */
  read(payer: Payer, limits: readonly Limit[]): Promise<Judgement>;
  /** Removes the balances under these limits. */
  reset(payer: Payer, limits: readonly Limit[]): Promise<void>;
  /** In one step: renews this gateway's leases and report, and reads the others'. */
  exchange(report: string, bids: readonly Bid[]): Promise<Exchanged>;
  /** Takes a name for `ms`, and says whether it was free. */
  claim(name: string, ms: number): Promise<boolean>;
  /** Resolves only if the part of the store that last failed takes writes again. */
  check(): Promise<void>;
  /** Gives up this gateway's leases. It does not reject. */
  close(): Promise<void>;
}

/** A store, as those who share it need it. */
export interface StoreBackend {
  readonly onError: 'local' | 'refuse';
  readonly shareCapacity: boolean;
  /** How many gateways there are, if that is given. */
  readonly gateways?: number | undefined;
  connect(gateway: string, listener: StoreListener): StoreConnection;
}

/** A connection to the store, and whether it is worth waiting for. One failure says no, until the fleet has got through again. */
export class StoreLink {
  up = true;

  /** `onChange` is given the cause when the store goes, and nothing when it is back. */
  constructor(
    readonly connection: StoreConnection,
    private readonly onChange: (cause: Error | undefined) => void,
  ) {}

  fail(cause: Error): void {
    if (!this.up) return;
    this.up = false;
    this.onChange(cause);
  }

  restore(): void {
    if (this.up) return;
    this.up = true;
    this.onChange(undefined);
  }
}
