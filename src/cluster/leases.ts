import { classSettingsOf, refillOf } from '../core/capacity/settings.js';
import type { Queue, TrafficClass } from '../core/capacity/state.js';
import type { Engine } from '../core/engine/engine.js';
import type { Refill } from '../limits/limit.js';
import { SECOND } from '../policy/units.js';
import { sum, sumOf } from '../util/sum.js';
import { allot, type ClassTerms, type Resource } from './allotment.js';
import type { Ask } from './demand.js';
import { divideRate, divideSlots } from './division.js';
import type { Bid } from './store.js';

/** A bucket has to fill, however slowly, and a client has to count for something. */
const LEAST_RATE = 1e-4;
const LEAST_PART = 0.01;

/** One cap of the policy, and the part of it that this gateway may use. */
interface Lease {
  name: string;
  resource: Resource;
  /** Undefined for the top-level capacity. */
  cls: TrafficClass | undefined;
  total: number;
  refill: Refill | undefined;
  held: number;
}

function leasesOf(cls: TrafficClass | undefined, slots: unknown, refill: Refill | undefined): Lease[] {
  const lease = (resource: Resource, total: number): Lease[] => {
    const name = cls === undefined ? resource : `${resource}:${cls.name}`;
    return total < Infinity ? [{ name, resource, cls, total, refill, held: 0 }] : [];
  };
  return [
    ...lease('slots', typeof slots === 'number' ? slots : Infinity),
    ...lease('rate', refill ? (refill.amount * SECOND) / refill.windowMs : Infinity),
  ];
}

/** Keeps the scheduler within this gateway's part of each cap, and works out what that part should be. */
export class Leases {
  private leases: Lease[] = [];
  private weighed: Queue[] = [];

  constructor(private readonly engine: Engine) {}

  get size(): number {
    return this.leases.length;
  }

  /** Takes the caps of the policy in force. A cap that was there before keeps its lease, and a new one has none yet. */
  configure(): void {
    const { policy, classes, capacity } = this.engine;
    for (const owner of [capacity, ...classes.current.values()]) owner.lease = Infinity;
    const old = new Map(this.leases.map(({ name, held }) => [name, held]));
    const own = [...classSettingsOf(policy)].flatMap(([name, { concurrency, refill }]) =>
      leasesOf(classes.current.get(name), concurrency, refill),
    );
    const all = [...leasesOf(undefined, policy.capacity.concurrency, refillOf(policy.capacity)), ...own];
    this.leases = policy.dryRun ? [] : all;
    for (const lease of this.leases) this.hold(lease, Math.min(lease.total, old.get(lease.name) ?? 0));
  }

  /** What the gateway at `place` should have of each cap, given every gateway's asks. */
  plan(fleet: readonly Ask[][], time: number, place: number): { bids: Bid[]; allotted: Map<Ask, number> } {
    const { engine, leases } = this;
    const asks = fleet.flat();
    const capOf = (resource: Resource, className?: string): number =>
      leases.find((lease) => lease.resource === resource && lease.cls?.name === className)?.total ?? Infinity;
    const allotmentOf = (resource: Resource): Map<Ask, number> => {
      if (!leases.some((lease) => lease.resource === resource)) return new Map();
      const termsOf = (name: string): ClassTerms => {
        const { weight, weightPer } = (engine.classes.current.get(name) ?? engine.classes.default).settings;
        return { weight, weightPer, cap: capOf(resource, name) };
      };
      return allot(asks, resource, capOf(resource), termsOf);
    };
    const allotments = { rate: allotmentOf('rate'), slots: allotmentOf('slots') };

    const bids = leases.map(({ name, resource, cls, total }) => {
      const useOf = (ask: Ask): number =>
        cls === undefined || ask.class === cls.name ? (allotments[resource].get(ask) ?? 0) : 0;
      const uses = fleet.map((own) => sumOf(own, useOf));
      const shares = resource === 'rate' ? divideRate(total, uses) : divideSlots(total, uses, time);
      const inUse = resource === 'rate' ? 0 : (cls ?? engine.capacity).running;
      return { name, total, wanted: shares[place] as number, inUse };
    });
    // Turns are weighed by whichever resource is the scarcer. Asks for slots count all that waits, and so err high.
    const metOf = (resource: Resource): number =>
      sum(allotments[resource].values()) / sumOf(asks, (ask) => ask[resource]);
    const byRate = allotments.slots.size === 0 || (allotments.rate.size > 0 && metOf('rate') < 1);
    return { bids, allotted: allotments[byRate ? 'rate' : 'slots'] };
  }

  /** Gives up what the bids no longer want. That comes before the store hears of them, so no slot is ever held twice. */
  release(bids: readonly Bid[]): void {
    this.each(bids, (lease, index) => Math.min(lease.held, (bids[index] as Bid).wanted));
  }

  take(bids: readonly Bid[], granted: readonly number[]): void {
    this.each(bids, (_, index) => granted[index] as number);
  }

  /** Whether the bids differ from what is held by enough to be worth an early exchange. */
  differFrom(bids: readonly Bid[]): boolean {
    return this.leases.some(({ held, total, resource }, index) => {
      const gap = Math.abs(held - (bids[index] as Bid).wanted);
      return gap > (resource === 'rate' ? total / 20 : Math.max(0.5, total / 20));
    });
  }

  /** Without the store: an even share of every cap, and every client counts in full. */
  shareEvenly(gateways: number): void {
    for (const lease of this.leases) {
      const share = lease.total / gateways;
      this.hold(lease, lease.resource === 'rate' ? share : Math.max(1, Math.floor(share)));
    }
    this.weigh(new Map(), [], new Map());
  }

  /** A client, or a class with one weight, counts here for the part of its service that it is to get here. */
  weigh(reported: Map<Ask, Queue>, own: readonly Ask[], allotted: Map<Ask, number>): void {
    const partOf = (isOf: (ask: Ask) => boolean): number => {
      const here = sumOf(own.filter(isOf), (ask) => allotted.get(ask) ?? 0);
      const everywhere = sumOf(allotted, ([ask, amount]) => (isOf(ask) ? amount : 0));
      return here > 0 ? Math.max(LEAST_PART, here / everywhere) : 1;
    };
    for (const queue of this.weighed) queue.weight = 1;
    for (const [{ class: name, id }, queue] of reported)
      queue.weight = partOf((ask) => ask.id === id && ask.class === name);
    this.weighed = [...reported.values()];
    for (const cls of this.engine.classes.all)
      cls.setPart(cls.settings.weightPer === 'class' ? partOf((ask) => ask.class === cls.name) : 1);
  }

  /** The policy may have changed since the bids were made. */
  private each(bids: readonly Bid[], amountOf: (lease: Lease, index: number) => number): void {
    for (const lease of this.leases) {
      const index = bids.findIndex(({ name }) => name === lease.name);
      if (index >= 0) this.hold(lease, Math.min(lease.total, amountOf(lease, index)));
    }
  }

  private hold(lease: Lease, amount: number): void {
    const { capacity, clock } = this.engine;
    const { resource, cls, total, refill } = lease;
    lease.held = amount;
    if (resource === 'slots') (cls ?? capacity).lease = amount;
    else if (refill !== undefined) {
      const part = Math.max(LEAST_RATE, amount / total);
      const burst = Math.max(Math.min(1, refill.burst), refill.burst * part);
      (cls ?? capacity).bucket?.retune({ ...refill, amount: refill.amount * part, burst }, clock.now());
    }
  }
}
