import { z } from 'zod';
import type { ResetEntry, WeightEntry } from './announcements.js';
import type { RollReport } from './roll.js';

/** What one client asks of one gateway or, with an `id` of -1, what `count` unnamed members of a class or group do together. */
export interface Ask {
  class: string;
  /** Hashes of the keys of the groups that it is in, outermost first. */
  groups: readonly number[];
  /** A hash of the client's key. */
  id: number;
  count: number;
  /** Cost a second. */
  rate: number;
  slots: number;
}

/** How many slots of one server a gateway would use if it were alone, and whether a request there waits for that server. */
export interface ServerAsk {
  name: string;
  slots: number;
  isAwaited: boolean;
}

/** What a gateway tells the others. */
export interface GatewayReport extends RollReport {
  asks: Ask[];
  /** Empty unless one of its servers has a cap. */
  servers: ServerAsk[];
  weights: WeightEntry[];
  resets?: ResetEntry[];
}

const amount = z.number().nonnegative();
/** A later release may add items to a row. */
const row = <const Items extends [z.ZodType, ...z.ZodType[]]>(...items: Items) => z.tuple(items, z.unknown());

const STORED = z.object({
  asks: z.array(row(z.string(), z.number(), amount, amount, amount, z.array(z.number()).optional())),
  // JSON writes Infinity as null.
  servers: z.array(row(z.string(), amount.nullable(), z.boolean())).default([]),
  weights: z.array(row(z.string(), amount, z.number().positive().nullable())),
  resets: z.array(row(z.string(), z.number(), z.boolean())).default([]),
  // Stored reports may lack it. Such a gateway knows of no other.
  seats: z.int().positive().default(1),
  since: z.number().optional(),
});

const short = (value: number): number => Number(value.toPrecision(3));

/** Every gateway reads every other's report, so they are kept small. This is a stored format: see docs/internals/redis.md. */
export function writeReport({ asks, servers, ...rest }: GatewayReport): string {
  const rows = asks.map(({ class: name, id, count, rate, slots, groups }) => {
    const items = [name, id, count, short(rate), short(slots)];
    return groups.length > 0 ? [...items, groups] : items;
  });
  const serverRows = servers.map(({ name, slots, isAwaited }) => [name, slots, isAwaited]);
  return JSON.stringify({ asks: rows, ...(servers.length > 0 && { servers: serverRows }), ...rest });
}

/** Throws if the text is not a report. */
export function readReport(text: string): GatewayReport {
  const { asks, servers, ...rest } = STORED.parse(JSON.parse(text));
  return {
    asks: asks.map(([name, id, count, rate, slots, groups = []]) => ({
      class: name,
      groups,
      id,
      count,
      rate,
      slots,
    })),
    servers: servers.map(([name, slots, isAwaited]) => ({ name, slots: slots ?? Infinity, isAwaited })),
    ...rest,
  };
}
