import { type Taker, waterFill } from '../util/max-min.js';
import { sumOf } from '../util/sum.js';
import type { Ask } from './demand.js';

/** An ask is met with this much to spare, since arrivals are uneven. */
const HEADROOM = 1.1;

export type Resource = 'rate' | 'slots';

/** What the policy gives a class of one resource. */
export interface ClassTerms {
  weight: number;
  weightPer: 'class' | 'client';
  cap: number;
}

function groupBy<T>(items: readonly T[], keyOf: (item: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return [...groups.values()];
}

/**
 * Shares `total` among the asks of all gateways as one scheduler would if it had them all: among classes by weight,
 * then among a class's clients equally, and only then among the gateways that a client uses. So a client gains
 * nothing by spreading its requests.
 */
export function allot(
  asks: readonly Ask[],
  resource: Resource,
  total: number,
  termsOf: (className: string) => ClassTerms,
): Map<Ask, number> {
  const wantOf = (ask: Ask): number => HEADROOM * ask[resource];
  const classes = groupBy(asks, (ask) => ask.class).map((own) => {
    const clients = groupBy(own, (ask) => (ask.id < 0 ? ask : ask.id));
    const takers = clients.map((spread): Taker => {
      const [want, { count }] = [sumOf(spread, wantOf), spread[0] as Ask];
      return (level) => Math.min(want, count * level);
    });
    const { weight, weightPer, cap } = termsOf((own[0] as Ask).class);
    const want = Math.min(cap, sumOf(own, wantOf));
    const take: Taker = (level) =>
      Math.min(want, weightPer === 'class' ? weight * level : sumOf(takers, (one) => one(weight * level)));
    return { clients, takers, take };
  });

  const allotted = new Map<Ask, number>();
  const classShares = waterFill(
    total,
    classes.map(({ take }) => take),
  );
  for (const [index, { clients, takers }] of classes.entries()) {
    for (const [place, share] of waterFill(classShares[index] as number, takers).entries()) {
      const spread = clients[place] as Ask[];
      const takes = spread.map(
        (ask): Taker =>
          (level) =>
            Math.min(wantOf(ask), level),
      );
      const parts = spread.length === 1 ? [share] : waterFill(share, takes);
      for (const [gateway, ask] of spread.entries()) allotted.set(ask, parts[gateway] as number);
    }
  }
  return allotted;
}
