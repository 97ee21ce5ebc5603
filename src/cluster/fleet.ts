import type { Engine } from '../core/engine/engine.js';
import { SECOND } from '../policy/units.js';
import { Demand } from './demand.js';
import { Leases } from './leases.js';
import { LiveWeights } from './live-weights.js';
import { LocalWeights } from './local-weights.js';
import { type Ask, readReport, writeReport } from './report.js';
import type { Bid } from './store.js';
import type { StoreLink } from './store-link.js';

/** The pause between exchanges grows with the fleet, since each reads every gateway's report. */
const SHORTEST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 333;
const PAUSE_PER_GATEWAY_MS = 5;
/** While a lease is changing hands, the pause is this much shorter. */
const HURRY = 4;
/** After an outage, the others get this long to report again before they count as gone. */
const REGROUP_MS = 2 * SECOND;

/**
 * This gateway's part in the fleet. Several times a second it reports its demand, reads the others', and leases its
 * share of the capacity. No request waits for that: the scheduler goes by the last lease.
 */
export class Fleet {
  readonly demand: Demand;
  readonly weights = new LiveWeights();
  readonly leases: Leases;
  private readonly localWeights: LocalWeights;
  /** The other gateways, as last heard of. */
  private others = new Map<string, Ask[]>();
  /** How far the store's clock is ahead of ours. */
  private skew = 0;
  private regroupedAt = 0;
  private cancel: (() => void) | undefined = undefined;
  private stopped = false;

  constructor(
    private readonly id: string,
    private readonly engine: Engine,
    private readonly link: StoreLink,
  ) {
    this.demand = new Demand(engine.capacity, engine.clock.now());
    this.leases = new Leases(engine);
    this.localWeights = new LocalWeights(engine);
  }

  get size(): number {
    return this.others.size + 1;
  }

  /** Follows a new policy. */
  configure(): void {
    this.leases.configure();
    if (this.leases.size === 0) this.localWeights.reset();
  }

  /** Without the store: an even share of every cap, and every client counts in full. */
  shareEvenly(): void {
    this.leases.shareEvenly(this.size);
    this.localWeights.reset();
  }

  /** Exchanges now, and from then on until `stop`. It does not reject. */
  async beat(): Promise<void> {
    const { link, leases } = this;
    let hurry = false;
    try {
      if (!link.up) await link.connection.check();
      if (!this.stopped) hurry = await this.exchange();
    } catch (error) {
      link.fail(error as Error);
    }
    if (this.stopped) return;
    const pause = leases.size > 0 ? Math.max(SHORTEST_PAUSE_MS, PAUSE_PER_GATEWAY_MS * this.size) : Infinity;
    const ms = Math.min(pause, LONGEST_PAUSE_MS) / (hurry ? HURRY : 1);
    this.cancel = this.engine.clock.setTimer(() => this.beat(), ms);
  }

  stop(): void {
    this.stopped = true;
    this.cancel?.();
  }

  /** Says whether the leases have yet to settle. */
  private async exchange(): Promise<boolean> {
    const { engine, link, leases, demand } = this;
    const { clock } = engine;
    const wasUp = link.up;
    const asks = demand.report(engine.classes.current.values(), clock.now());
    const bids = leases.size > 0 ? this.plan(asks).bids : [];
    if (wasUp) leases.release(bids);
    const report = writeReport({ asks, weights: this.weights.all });
    const { at, granted, reports } = await link.connection.exchange(report, bids);
    // A failure since then stands until the whole store has been checked.
    if (this.stopped || (wasUp && !link.up)) return false;

    this.skew = at - clock.now();
    if (!wasUp) this.regroupedAt = clock.now() + REGROUP_MS;
    this.hear(reports);
    link.restore();
    if (leases.size === 0) return false;
    leases.take(bids, granted);
    // Looking ahead, both ends of a hand-over are hurrying when it comes, whenever their exchanges happen to fall.
    const next = this.plan(asks, SHORTEST_PAUSE_MS);
    this.localWeights.apply(demand.named, asks, next.allotted);
    engine.reconsider();
    return leases.differFrom(next.bids);
  }

  private hear(reports: Map<string, string>): void {
    const { classes, policy, clock } = this.engine;
    if (clock.now() >= this.regroupedAt) this.others = new Map();
    for (const [id, text] of reports) {
      const { asks, weights } = readReport(text);
      this.others.set(id, asks);
      for (const [name, , weight] of weights.filter((entry) => this.weights.adopt(entry)))
        classes.setWeight(name, weight ?? policy.classes[name]?.weight ?? 1);
    }
  }

  private plan(asks: Ask[], aheadMs = 0): { bids: Bid[]; allotted: Map<Ask, number> } {
    const ids = [...this.others.keys(), this.id].sort();
    const fleet = ids.map((id) => this.others.get(id) ?? asks);
    return this.leases.plan(fleet, this.engine.clock.now() + this.skew + aheadMs, ids.indexOf(this.id));
  }
}
