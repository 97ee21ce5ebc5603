import { SECOND } from '../policy/units.js';
import { LEASE_MS, type StoreBackend } from './store.js';

/** How long a share is kept for a gateway that went without closing, unless another takes its place. */
const KEPT_MS = 3600 * SECOND;
/** After an outage, the others get this long to report again before they count as gone. */
const REGROUP_MS = 2 * SECOND;

/** What a gateway reports of its roll. */
export interface RollReport {
  /** How many gateways it takes the fleet to have, missing ones included. */
  seats: number;
  /** The store's time from which it has been in touch without a break. Left out until it is. */
  since?: number | undefined;
}

/** Another gateway that is in touch with the store. */
export interface Member extends RollReport {
  expiresAt: number;
}

/**
 * Counts the gateways that the store does not hear from. One of those may be dead, or cut off and still serving on an
 * even share of every cap. Nothing tells which, so the others leave that share unused. Times are the store's.
 */
export class Roll {
  private members: ReadonlyMap<string, Member> = new Map();
  private counted = 1;
  private since: number | undefined = undefined;
  private calledAt = -Infinity;
  private joinedAt = -Infinity;
  private lostAt = -Infinity;
  /** Whether it has had the count from an elder, who saw what happened while it was away. */
  private isBriefed = false;

  constructor(
    private readonly id: string,
    private readonly store: Pick<StoreBackend, 'gateways' | 'onError'>,
  ) {}

  /** The gateways that were in touch at the last call, with this one. */
  get present(): number {
    return this.members.size + 1;
  }

  get seats(): number {
    return Math.max(this.counted, this.present, this.store.gateways ?? 1);
  }

  get missing(): number {
    return this.seats - this.present;
  }

  /** Whether those that are missing may only be a moment later than this one, after a start or an outage. */
  get isRegrouping(): boolean {
    return this.since === undefined || this.calledAt < this.since + REGROUP_MS;
  }

  get report(): RollReport {
    return { seats: this.counted, since: this.since };
  }

  /** This gateway has lost touch, and cannot tell how those that go meanwhile went. */
  interrupt(): void {
    this.since = undefined;
    this.isBriefed = false;
  }

  call(members: ReadonlyMap<string, Member>, at: number): void {
    if (at - this.calledAt >= LEASE_MS) this.interrupt();
    // A gateway that closes takes its entry out. Any other leaves it to expire.
    const gone = [...this.members].filter(([id]) => !members.has(id));
    const closed = this.since === undefined ? 0 : gone.filter(([, { expiresAt }]) => expiresAt > at).length;
    if (gone.length > closed || this.since === undefined) this.lostAt = at;
    if ([...members.keys()].some((id) => !this.members.has(id))) this.joinedAt = at;
    this.members = members;
    this.calledAt = at;
    this.since ??= at;
    this.counted -= closed;

    // All go by the eldest, so that they agree. Its report may be older than a closing that this one has seen.
    const seats = this.elder(this.since)?.seats;
    if (seats !== undefined) {
      this.counted = this.isBriefed ? Math.min(this.counted, seats) : seats;
      this.isBriefed = true;
    }
    const isKept = this.isRegrouping || (this.remembers && at < this.lostAt + KEPT_MS);
    // The entry of one that crashed outlasts its restart. So only those heard from since the last one joined add seats.
    const alive = [...members.values()].filter(({ expiresAt }) => expiresAt - LEASE_MS >= this.joinedAt);
    this.counted = Math.max(alive.length + 1, isKept ? this.counted : 0);
  }

  /** There is no need if the size is given, or if one that is cut off starts nothing. */
  private get remembers(): boolean {
    const { gateways, onError } = this.store;
    return gateways === undefined && onError === 'local';
  }

  /** The gateway that has been in touch the longest, unless that is this one. */
  private elder(ownSince: number): Member | undefined {
    let eldest = { id: this.id, since: ownSince };
    for (const [id, { since = Infinity }] of this.members)
      if (since < eldest.since || (since === eldest.since && id < eldest.id)) eldest = { id, since };
    return this.members.get(eldest.id);
  }
}
