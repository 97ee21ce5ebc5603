import { refillOf } from '../core/capacity/settings.js';
import type { TrafficClass } from '../core/capacity/state.js';
import type { Engine } from '../core/engine/engine.js';
import type { LeasedServer } from '../core/engine/sharing.js';
import type { Refill } from '../limits/limit.js';
import { SECOND } from '../policy/units.js';
import { sum, sumOf } from '../util/sum.js';
import { allot, type ClassTerms, type Resource } from './allotment.js';
import { divideRate, divideReserve, divideSlots } from './division.js';
import type { Ask, GatewayReport, ServerAsk } from './report.js';
import { ServerShares } from './server-shares.js';
import type { Bid } from './store.js';

/**
 * Where classes reserve slots, the top-level cap is leased in parts as well: each class's `reserve`, and the `unreserved`
 * rest. So the other classes never hold more than the rest, at all gateways together, however long their requests run.
 */
type Kind = Resource | 'reserve' | 'unreserved' | 'server';

/** What one gateway asks for. */
export type Needs = Pick<GatewayReport, 'asks' | 'servers'>;

/** One cap of the policy, and the part of it that this gateway may use. */
interface Lease {
  name: string;
  kind: Kind;
  /** Undefined for the top-level capacity. */
  cls: TrafficClass | undefined;
  server?: LeasedServer;
  total: number;
  /** What the gateways in touch with the store divide: the total, less the shares of those that are missing. */
  pool: number;
  refill: Refill | undefined;
  held: number;
}

type Division = Pick<Lease, 'kind' | 'cls' | 'pool'>;

const plus = (a: readonly number[], b: readonly number[]): number[] =>
  a.map((amount, gateway) => amount + (b[gateway] as number));

const isPart = ({ kind }: Lease): boolean => kind === 'reserve' || kind === 'unreserved';

/** What a gateway takes of a cap without the store. */
const evenShareOf = ({ kind, total }: Lease, gateways: number): number =>
  kind === 'rate' ? total / gateways : Math.max(1, Math.floor(total / gateways));

function leaseOf(kind: Kind, cls: TrafficClass | undefined, total: number, refill?: Refill): Lease[] {
  const name = cls === undefined ? kind : `${kind}:${cls.name}`;
  return total < Infinity ? [{ name, kind, cls, total, pool: total, refill, held: 0 }] : [];
}

function leaseOfServer(server: LeasedServer): Lease[] {
  const name = `server:${server.name}`;
  return leaseOf('server', undefined, server.concurrency).map((lease) => ({ ...lease, name, server }));
}

/** The top-level cap that is shared. Reserves are parts of one, so if the policy gives none, they take the sum of the servers'. */
function sharedCapOf({ policy, classes, pool }: Engine): number {
  const { concurrency = Infinity } = policy.capacity;
  if (typeof concurrency !== 'number') return Infinity;
  const hasReserves = [...classes.current.values()].some(({ settings }) => settings.reserve > 0);
  if (concurrency < Infinity || !hasReserves || pool === undefined) return concurrency;
  return sumOf(policy.upstream ?? [], (server) => server.concurrency);
}

function leasesOf(engine: Engine): Lease[] {
  const { policy, classes, pool } = engine;
  const capsOf = (cls: TrafficClass | undefined, slots: number, refill: Refill | undefined): Lease[] => [
    ...leaseOf('slots', cls, slots),
    ...leaseOf('rate', cls, refill ? (refill.amount * SECOND) / refill.windowMs : Infinity, refill),
  ];
  const all = [...classes.current.values()];
  const slots = sharedCapOf(engine);
  const reserves = all
    .filter(({ settings }) => settings.reserve > 0 && slots < Infinity)
    .flatMap((cls) => leaseOf('reserve', cls, cls.settings.reserve));
  const unreserved = Math.max(1, slots - sumOf(reserves, ({ total }) => total));
  return [
    ...capsOf(undefined, slots, refillOf(policy.capacity)),
    ...all.flatMap((cls) => capsOf(cls, cls.settings.concurrency, cls.settings.refill)),
    ...(reserves.length > 0 ? [...reserves, ...leaseOf('unreserved', undefined, unreserved)] : []),
    ...(pool?.servers.flatMap(leaseOfServer) ?? []),
  ];
}

/** Keeps the scheduler within this gateway's part of each cap, and works out what that part should be. */
export class Leases {
  private leases: Lease[] = [];
  private isSuspended = false;

  constructor(private readonly engine: Engine) {}

  get size(): number {
    return this.leases.length;
  }

  get serverAsks(): ServerAsk[] {
    const { pool } = this.engine;
    if (pool === undefined || this.find('server') === undefined) return [];
    return pool.servers.map((server) => {
      const isAwaited = pool.isAwaited(server);
      return { name: server.name, slots: Math.max(server.usable, isAwaited ? 1 : 0), isAwaited };
    });
  }

  /** Takes the caps of the policy in force. A cap that was there before keeps its lease, and a new one has none yet. */
  configure(): void {
    const { engine } = this;
    for (const server of engine.pool?.servers ?? []) server.lease = Infinity;
    const old = new Map(this.leases.map(({ name, held }) => [name, held]));
    this.leases = engine.policy.dryRun ? [] : leasesOf(engine);
    this.hold(({ name }) => old.get(name) ?? 0);
  }

  /** Leaves out of every cap what `missing` of the fleet's `seats` would take without the store. */
  setAside(missing: number, seats: number): void {
    for (const lease of this.leases) {
      const rest = lease.total - missing * evenShareOf(lease, seats);
      lease.pool = lease.kind === 'rate' ? rest : Math.max(1, rest);
    }
    const unreserved = this.find('unreserved');
    if (unreserved === undefined) return;
    // Rounded each by itself, the parts could come to more than the whole, and leave a reserve no room.
    unreserved.pool = Math.max(1, (this.find('slots') as Lease).pool - this.reserved);
  }

  /** What the gateway at `place` should have of each cap, given every gateway's asks. */
  plan(needs: readonly Needs[], time: number, place: number): { bids: Bid[]; allotted: Map<Ask, number> } {
    const fleet = needs.map(({ asks }) => asks);
    const asks = fleet.flat();
    const servers = new ServerShares(
      needs.map(({ servers }) => servers),
      (name) => this.leases.find(({ server }) => server?.name === name)?.pool ?? Infinity,
    );
    // The slots that no class reserves are bounded twice: by the top-level cap and by the servers.
    const general = this.find('unreserved') ?? this.find('slots');
    const unreserved = Math.min(general?.pool ?? Infinity, Math.max(1, servers.limit - this.reserved));
    const allotments = {
      rate: this.allot(asks, 'rate', this.find('rate')?.pool ?? Infinity),
      slots: this.allot(asks, 'slots', unreserved),
    };
    const divide = (lease: Division): number[] => this.divide(lease, fleet, allotments, time);
    // What both bounds allow is divided once, so that a gateway's part of the one never falls short of its part of the other.
    const divideUnreserved = (pool: number): number[] => {
      const partsOf = (slots: number): number[] =>
        slots > 0
          ? divide({ kind: general?.kind ?? 'slots', cls: undefined, pool: slots })
          : fleet.map(() => 0);
      return plus(partsOf(Math.min(pool, unreserved)), partsOf(pool - unreserved));
    };
    const reserves = this.leases.filter(({ kind }) => kind === 'reserve');
    const dealt =
      this.find('server') &&
      servers.deal(
        reserves.map(divide).reduce(plus, divideUnreserved(Math.max(1, servers.slots - this.reserved))),
      );
    const sharesOf = (lease: Lease): number[] | undefined => {
      if (lease.server !== undefined) return dealt?.get(lease.server.name);
      return lease === general ? divideUnreserved(lease.pool) : divide(lease);
    };
    const wanted = new Map(this.leases.map((lease) => [lease, sharesOf(lease)?.[place] ?? 0]));
    // A cap that is leased in parts follows what they have been granted, so it never takes the room of another gateway's part.
    const parts = [...wanted].filter(([lease]) => isPart(lease));
    if (parts.length > 0)
      wanted.set(
        this.find('slots') as Lease,
        sumOf(parts, ([lease, amount]) => Math.max(this.inUseOf(lease), Math.min(lease.held, amount))),
      );
    const bids = [...wanted].map(([lease, amount]) => ({
      name: lease.name,
      total: lease.pool,
      wanted: amount,
      inUse: this.inUseOf(lease),
    }));
    // Turns are weighed by whichever resource is the scarcer. Asks for slots count all that waits, and so err high.
    const isRateShort = sum(allotments.rate.values()) < sumOf(asks, ({ rate }) => rate);
    const byRate = allotments.slots.size === 0 || (allotments.rate.size > 0 && isRateShort);
    return { bids, allotted: allotments[byRate ? 'rate' : 'slots'] };
  }

  /** Gives up what the bids no longer want. That comes before the store hears of them, so no slot is ever held twice. */
  release(bids: readonly Bid[]): void {
    this.hold(({ name, held }) => Math.min(held, bids.find((bid) => bid.name === name)?.wanted ?? held));
  }

  /** The policy may have changed since the bids were made. */
  take(bids: readonly Bid[], granted: readonly number[]): void {
    this.isSuspended = false;
    this.hold(({ name, held }) => granted[bids.findIndex((bid) => bid.name === name)] ?? held);
  }

  /** Whether the bids differ from what is held by enough to be worth an early exchange. */
  differFrom(bids: readonly Bid[]): boolean {
    const hasParts = this.leases.some(isPart);
    return this.leases.some(({ name, held, total, kind }, index) => {
      const gap = Math.abs(held - (bids[index] as Bid).wanted);
      // A reserved slot is of use only once the whole cap's lease has followed it, so there a single slot matters.
      const slack = hasParts && name === 'slots' ? 0 : total / 20;
      return gap > (kind === 'rate' ? slack : Math.max(0.5, slack));
    });
  }

  /** Without the store: an even share of every cap. */
  shareEvenly(gateways: number): void {
    this.isSuspended = false;
    this.hold((lease) => evenShareOf(lease, gateways));
  }

  /** Lets nothing start under any of the caps, until there is a new share of them. */
  suspend(): void {
    this.isSuspended = true;
    this.hold(() => 0);
  }

  private get reserved(): number {
    return sumOf(this.leases, ({ kind, pool }) => (kind === 'reserve' ? pool : 0));
  }

  private find(kind: Kind, className?: string): Lease | undefined {
    return this.leases.find((lease) => lease.kind === kind && lease.cls?.name === className);
  }

  private allot(asks: readonly Ask[], resource: Resource, unreserved: number): Map<Ask, number> {
    const isSlots = resource === 'slots';
    if (!this.leases.some(({ kind }) => (kind === 'rate') !== isSlots)) return new Map();
    const { classes, policy } = this.engine;
    const termsOf = (name: string): ClassTerms => {
      const { weight, weightPer, priority } = (classes.current.get(name) ?? classes.default).settings;
      const reserve = isSlots ? (this.find('reserve', name)?.pool ?? 0) : 0;
      return { weight, weightPer, priority, reserve, cap: this.find(resource, name)?.pool ?? Infinity };
    };
    return allot(asks, { resource, unreserved, priorityFloor: policy.priorityFloor, termsOf });
  }

  /** Each gateway's part of one cap. */
  private divide(
    { kind, cls, pool }: Division,
    fleet: readonly Ask[][],
    allotments: Record<Resource, Map<Ask, number>>,
    time: number,
  ): number[] {
    const usesOf = (owner: TrafficClass | undefined, useOf: (ask: Ask) => number | undefined): number[] =>
      fleet.map((own) => sumOf(own, (ask) => (owner && ask.class !== owner.name ? 0 : (useOf(ask) ?? 0))));
    if (kind === 'rate')
      return divideRate(
        pool,
        usesOf(cls, (ask) => allotments.rate.get(ask)),
      );
    if (kind === 'reserve')
      return divideReserve(
        pool,
        usesOf(cls, ({ slots }) => slots),
        time,
      );
    const slotsOf = (ask: Ask): number => allotments.slots.get(ask) ?? 0;
    if (kind === 'slots') return divideSlots(pool, usesOf(cls, slotsOf), time);

    // A class needs unreserved slots only for the part of its allotment that its reserve does not cover.
    const uncovered = new Map<string | undefined, number>();
    for (const lease of this.leases.filter((one) => one.kind === 'reserve'))
      uncovered.set(lease.cls?.name, Math.max(0, 1 - lease.pool / sum(usesOf(lease.cls, slotsOf))));
    return divideSlots(
      pool,
      usesOf(undefined, (ask) => slotsOf(ask) * (uncovered.get(ask.class) ?? 1)),
      time,
    );
  }

  private inUseOf({ kind, cls, server }: Lease): number {
    const { load, classes } = this.engine;
    if (server !== undefined) return server.load;
    if (kind === 'rate') return 0;
    if (kind === 'slots') return (cls ?? load).running;
    return cls?.runningInReserve ?? load.running - sumOf(classes.all, (one) => one.runningInReserve);
  }

  /** Puts a new amount of every lease in force. */
  private hold(amountOf: (lease: Lease) => number): void {
    // A bucket always has room for one request, so it is by slots that a suspended rate stops them all.
    const unleased = this.isSuspended ? 0 : Infinity;
    const classes = new Map<string, { slots: number; rate?: number; reserve?: number }>();
    for (const lease of this.leases) {
      lease.held = Math.min(lease.total, amountOf(lease));
      const { kind, cls, server, total, held } = lease;
      if (server !== undefined) server.lease = held;
      if (cls === undefined) continue;
      classes.set(cls.name, {
        slots: unleased,
        ...classes.get(cls.name),
        [kind]: kind === 'rate' ? held / total : held,
      });
    }
    const [rate, unreserved = Infinity] = [this.find('rate'), this.find('unreserved')?.held];
    // Requests that still run beyond a part that has shrunk must not fill the room of a reserved slot.
    const inParts = this.leases.some(({ kind, held }) => kind === 'reserve' && held > 0)
      ? sumOf(this.leases.filter(isPart), (part) => Math.max(part.held, this.inUseOf(part)))
      : unreserved;
    const slots = Math.min(this.find('slots')?.held ?? (rate ? unleased : Infinity), inParts);
    this.engine.setCaps('store', { slots, rate: rate && rate.held / rate.total, unreserved, classes });
    this.engine.pool?.followLeases();
  }
}
