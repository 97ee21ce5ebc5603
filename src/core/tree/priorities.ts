import { Branch } from './node.js';

/** Lets nine tenths of a turn, added up in floating point, count as nine tenths. */
const ROUNDING = 1 + 1e-9;

/** The classes of one priority. */
export class Level extends Branch {
  /** The service that the lower levels have earned by waiting behind this one, less what they have had for it. */
  owed = 0;
  /** The part of the service that they earn. With a store, it is scaled to what is to be served at this gateway. */
  floor = 0;

  constructor(readonly priority: number) {
    super(undefined);
  }
}

/**
 * Chooses between priorities. The highest that is ready goes first, but while it does, those that wait below it earn
 * `floor` of the service. One of them goes ahead once they have earned the whole of its turn.
 */
export class Priorities {
  floor = 0;
  /** Lowest first. */
  levels: Level[] = [];

  /** `nextCharge` says what the next turn of a ready level would be charged. */
  constructor(private readonly nextCharge: (level: Level) => number) {}

  /** Keeps a level for each of these priorities, and no other. */
  configure(priorities: readonly number[], floor: number): void {
    const old = this.levels;
    this.levels = [...new Set(priorities)]
      .sort((a, b) => a - b)
      .map((priority) => old.find((level) => level.priority === priority) ?? new Level(priority));
    if (floor !== this.floor) this.restart();
    this.floor = floor;
    for (const level of this.levels) level.floor = floor;
  }

  restart(): void {
    for (const level of this.levels) level.owed = 0;
  }

  next(): Level | undefined {
    if (this.levels.length > 1) return this.choose();
    const only = this.levels[0] as Level;
    return only.members.size > 0 ? only : undefined;
  }

  private choose(): Level | undefined {
    let chosen: Level | undefined;
    for (const level of this.levels) {
      if (level.members.size === 0) continue;
      if (chosen === undefined || level.owed * ROUNDING < (1 - level.floor) * this.nextCharge(chosen))
        chosen = level;
    }
    return chosen;
  }

  /** Whether a level below `served` is ready, or with `side` 1, a level above it. */
  hasRival(served: Level, side: -1 | 1): boolean {
    return this.levels.some(
      ({ priority, members }) => members.size > 0 && Math.sign(priority - served.priority) === side,
    );
  }

  /** Books service that a level had while lower ones waited. */
  earn(served: Level, charge: number): void {
    served.owed += served.floor * charge;
  }

  /** Books service that a level had, against what those above it owe. A level that is not waiting holds nobody up, and owes nothing. */
  redeem(served: Level, charge: number): void {
    for (const level of this.levels) {
      if (level.priority > served.priority)
        level.owed = level.members.size > 0 ? level.owed - (1 - level.floor) * charge : 0;
    }
  }
}
