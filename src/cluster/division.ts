import { SECOND } from '../policy/units.js';
import { waterFill } from '../util/max-min.js';
import { sum } from '../util/sum.js';
import type { ServerAsk } from './report.js';

/** This part of a rate is divided evenly, so that a request to an idle gateway finds a token. */
const STANDBY = 0.02;
/** And this part of what nobody has asked for. The rest goes where the load is. */
const EVEN_PART = 0.25;
/** How long a slot stays at one gateway when it has to go round: a spare one, and one of too few. */
const SPARE_TURN_MS = 2 * SECOND;
const SCARCE_TURN_MS = SECOND / 3;
const GOLDEN = (Math.sqrt(5) - 1) / 2;

/** Divides all of `total` among gateways that have been allotted `uses` of it. */
function divide(total: number, uses: readonly number[]): number[] {
  const used = sum(uses);
  const spare = Math.max(0, total - used);
  const even = used > 0 ? EVEN_PART * spare : spare;
  return uses.map((use) => (used > 0 ? (use / used) * (total - even) : 0) + even / uses.length);
}

export function divideRate(total: number, uses: readonly number[]): number[] {
  const used = sum(uses);
  const scale = Math.min(1, ((1 - STANDBY) * total) / used);
  const scaled = uses.map((use) => use * scale);
  return divide((1 - STANDBY) * total, scaled).map((rate) => rate + (STANDBY * total) / uses.length);
}

/**
 * Slots are whole. Every gateway in use has one if there are enough, and otherwise they take turns; fractions take
 * turns too. `time` is the store's, so that all gateways find the same answer.
 */
export function divideSlots(total: number, uses: readonly number[], time: number): number[] {
  const inUse = uses.flatMap((use, gateway) => (use > 0 ? [gateway] : []));
  if (inUse.length > total) {
    const first = Math.floor(time / SCARCE_TURN_MS) % inUse.length;
    const served = [...inUse, ...inUse].slice(first, first + total);
    return uses.map((_, gateway) => (served.includes(gateway) ? 1 : 0));
  }
  const takers = divide(total, uses).map(
    (due, gateway) => (level: number) => Math.max(inUse.includes(gateway) ? 1 : 0, due * level),
  );
  // The offset moves evenly through [0.01, 0.99].
  const offset = 0.01 + 0.98 * ((Math.floor(time / SPARE_TURN_MS) * GOLDEN) % 1);
  return wholeSlots(waterFill(total, takers), offset);
}

/** Rounds shares and keeps their sum: laid end to end from `offset`, they are cut at whole numbers. */
export function wholeSlots(shares: readonly number[], offset: number): number[] {
  let reached = offset;
  return shares.map((share) => {
    const before = Math.floor(reached);
    reached += share;
    return Math.floor(reached) - before;
  });
}

/**
 * Divides a class's reserve among gateways at which the class asks for `asked` slots. If there are enough, every gateway
 * keeps one for the next request. If not, they go first to those where a request waits or runs, which ask for at least 1.
 */
export function divideReserve(total: number, asked: readonly number[], time: number): number[] {
  if (total >= asked.length)
    return divideSlots(
      total,
      asked.map((slots) => Math.max(STANDBY, (total * slots) / Math.max(total, sum(asked)))),
      time,
    );
  const isBusy = asked.some((slots) => slots >= 1);
  const uses = asked.map((slots) => (isBusy && slots < 1 ? 0 : Math.min(1, slots)));
  return divideSlots(total, uses, time);
}

/** A gateway that has had its quota still takes what no other can use. */
const LEFTOVER = 1e-3;

/** One server: how many of its slots the fleet may use, and what each gateway says of it. */
interface Offer {
  name: string;
  slots: number;
  asks: (ServerAsk | undefined)[];
}

const takersOf = ({ asks }: Offer): number => asks.filter((ask) => ask?.slots).length;

/**
 * Deals the slots of the servers that have a cap among the gateways. Each judges the servers' health by itself, so a
 * server counts for as much as any gateway would use of it, and goes only to those that would.
 */
export class ServerShares {
  /** The slots of the servers that have a cap. */
  readonly slots: number;
  /** The same, or Infinity if some gateway can send its requests elsewhere. */
  readonly limit: number;
  private readonly offers: Offer[];

  /** `fleet` has what each gateway reports, and `poolOf` gives the most of a server that they may divide. */
  constructor(fleet: readonly (readonly ServerAsk[])[], poolOf: (name: string) => number) {
    const byName = fleet.map((own) => new Map(own.map((ask) => [ask.name, ask])));
    const all = [...new Set(fleet.flat().map(({ name }) => name))].sort().map((name) => {
      const asks = byName.map((own) => own.get(name));
      return { name, asks, slots: Math.min(poolOf(name), Math.max(...asks.map((ask) => ask?.slots ?? 0))) };
    });
    // Those that few can use go first, so that the rest can make up for them.
    this.offers = all.filter(({ slots }) => slots < Infinity).sort((a, b) => takersOf(a) - takersOf(b));
    this.slots = sum(this.offers.map(({ slots }) => slots));
    const isCapped = this.offers.length === all.length && fleet.every((own) => own.length > 0);
    this.limit = isCapped ? this.slots : Infinity;
  }

  /** Each gateway's slots of each server, so that they add up to its quota as far as they can. */
  deal(quotas: readonly number[]): Map<string, number[]> {
    let left = quotas;
    const dealt = new Map<string, number[]>();
    for (const { name, slots, asks } of this.offers) {
      // A request that waits for this very server has had its turn, and may be holding its gateway's only slot.
      const awaiting = asks.flatMap((ask, gateway) => (ask?.isAwaited ? [gateway] : [])).slice(0, slots);
      const takers = left.map((quota, gateway) => {
        const [least, most] = [awaiting.includes(gateway) ? 1 : 0, asks[gateway]?.slots ?? 0];
        return (level: number) => Math.min(most, Math.max(least, Math.max(LEFTOVER, quota) * level));
      });
      const shares = slots > 0 ? wholeSlots(waterFill(slots, takers), 0.5) : left.map(() => 0);
      left = left.map((quota, gateway) => quota - (shares[gateway] as number));
      dealt.set(name, shares);
    }
    return dealt;
  }
}
