// What an operator does at one gateway, and its reports carry to the others.

import type { Payer } from '../core/admission/budgets.js';
import { MINUTE } from '../policy/units.js';
import { fractionOf } from '../util/hash.js';

/** A reset is repeated in every report for this long, so that a gateway that misses some still hears of it. */
const REPEATED_MS = MINUTE;
const MOST_REPEATED = 200;

/** Budgets were given back to the payer whose key has this hash. The id tells one reset from the next. */
export type ResetEntry = [id: string, keyHash: number, isGroup: boolean, ...later: unknown[]];

/** Carries resets to the other gateways, which would otherwise go on refusing from memory. */
export class Resets {
  private own: { entry: ResetEntry; until: number }[] = [];
  private heard = new Set<string>();

  /** `forget` is given a test for the payers whose budgets another gateway has given back. */
  constructor(private readonly forget: (isMeant: (payer: Payer) => boolean) => void) {}

  announce({ key, isGroup }: Payer, now: number): void {
    const entry: ResetEntry = [crypto.randomUUID().slice(0, 8), fractionOf(key), isGroup];
    this.own = [...this.own, { entry, until: now + REPEATED_MS }].slice(-MOST_REPEATED);
  }

  report(now: number): { resets?: ResetEntry[] } {
    this.own = this.own.filter(({ until }) => until > now);
    return this.own.length > 0 ? { resets: this.own.map(({ entry }) => entry) } : {};
  }

  /** Takes in all that the other gateways report just now. */
  hear(entries: readonly ResetEntry[]): void {
    const news = entries.filter(([id]) => !this.heard.has(id));
    this.heard = new Set(entries.map(([id]) => id));
    if (news.length === 0) return;
    const hashesOf = (ofGroups: boolean): Set<number> =>
      new Set(news.filter(([, , isGroup]) => isGroup === ofGroups).map(([, keyHash]) => keyHash));
    const [clients, groups] = [hashesOf(false), hashesOf(true)];
    this.forget(({ key, isGroup }) => (isGroup ? groups : clients).has(fractionOf(key)));
  }
}

/** A class's live weight, or null for its policy's. Of two versions the higher stands. */
export type WeightEntry = [className: string, version: number, weight: number | null, ...later: unknown[]];

/** Weights changed while running. Every report carries them all, so they last as long as any gateway does. */
export class LiveWeights {
  private readonly entries = new Map<string, WeightEntry>();

  get all(): WeightEntry[] {
    return [...this.entries.values()];
  }

  set(className: string, weight: number | null): void {
    this.entries.set(className, [className, (this.entries.get(className)?.[1] ?? 0) + 1, weight]);
  }

  /** Sends every class back to its policy's weight. */
  clear(): void {
    for (const [className, , weight] of this.all) if (weight !== null) this.set(className, null);
  }

  /** Takes in another gateway's entry, and says whether it is news. Changes made at once go to the higher weight. */
  adopt(entry: WeightEntry): boolean {
    const [className, version, weight] = entry;
    const [, known = 0, knownWeight] = this.entries.get(className) ?? [];
    const isNews = version > known || (version === known && (weight ?? 0) > (knownWeight ?? 0));
    if (isNews) this.entries.set(className, entry);
    return isNews;
  }
}
