import type { Ask } from './demand.js';
import type { WeightEntry } from './live-weights.js';

/** What a gateway tells the others. */
export interface Report {
  asks: Ask[];
  weights: WeightEntry[];
}

type Row = [className: string, id: number, count: number, rate: number, slots: number];

const short = (amount: number): number => Number(amount.toPrecision(3));

/** Every gateway reads every other's report, so they are kept small. This is a stored format: see docs/redis.md. */
export function writeReport({ asks, weights }: Report): string {
  const rows = asks.map((ask): Row => [ask.class, ask.id, ask.count, short(ask.rate), short(ask.slots)]);
  return JSON.stringify({ asks: rows, weights });
}

export function readReport(text: string): Report {
  const { asks, weights }: { asks: Row[]; weights: WeightEntry[] } = JSON.parse(text);
  return {
    asks: asks.map(([name, id, count, rate, slots]) => ({ class: name, id, count, rate, slots })),
    weights,
  };
}
