import type { Engine } from '../core/engine/engine.js';
import { SECOND } from '../policy/units.js';
import { type Ask, Demand } from './demand.js';
import { Leases } from './leases.js';
import type { Line } from './line.js';
import { LiveWeights } from './live-weights.js';
import { readReport, writeReport } from './report.js';
import type { Bid } from './store.js';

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
    private readonly line: Line,
  ) {
    this.demand = new Demand(engine.capacity, engine.clock.now());
    this.leases = new Leases(engine);
  }

  get size(): number {
    return this.others.size + 1;
  }

  /** Exchanges now, and from then on until `stop`. It does not reject. */
  async beat(): Promise<void> {
    const { line, leases } = this;
    let hurry = false;
    try {
      if (!line.up) await line.connection.check();
      if (!this.stopped) hurry = await this.exchange();
    } catch (error) {
      line.fail(error as Error);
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
    const { engine, line, leases, demand } = this;
    const { clock } = engine;
    const wasUp = line.up;
    const asks = demand.report(engine.classes.current.values(), clock.now());
    const { bids } = this.plan(asks);
    if (wasUp) leases.release(bids);
    const report = writeReport({ asks, weights: this.weights.all });
    const { at, granted, reports } = await line.connection.exchange(report, bids);
    // A failure since then stands until the whole store has been checked.
    if (this.stopped || (wasUp && !line.up)) return false;

    this.skew = at - clock.now();
    if (!wasUp) this.regroupedAt = clock.now() + REGROUP_MS;
    this.hear(reports);
    line.restore();
    leases.take(bids, granted);
    // Looking ahead, both ends of a hand-over are hurrying when it comes, whenever their exchanges happen to fall.
    const next = this.plan(asks, SHORTEST_PAUSE_MS);
    leases.weigh(demand.reported, asks, next.allotted);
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
