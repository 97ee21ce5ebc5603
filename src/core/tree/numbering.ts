/** Origins are exact, in units of 1 / SCALE of a round. */
const SCALE = 2 ** 256;

/**
 * One way to number a round robin's rounds. They are numbered from zero again before they grow too large for small steps.
 * An idle flow cannot be reached then, so it keeps its old numbering, and converts its credit or debt when it returns.
 */
export class Numbering {
  constructor(
    /** How often all credit and debt have been forgotten. */
    private readonly restarts: number,
    /** How many rounds had passed at this numbering's round 0. */
    private readonly origin: bigint,
  ) {}

  /** The numbering that calls `round` 0. */
  from(round: number): Numbering {
    return new Numbering(this.restarts, this.origin + BigInt(Math.round(round * SCALE)));
  }

  /** A numbering into which no earlier one converts. */
  restarted(): Numbering {
    return new Numbering(this.restarts + 1, 0n);
  }

  /** What to subtract from a round of `older`. Undefined if it does not convert. */
  shiftFrom(older: Numbering | undefined): number | undefined {
    return older?.restarts === this.restarts ? Number(this.origin - older.origin) / SCALE : undefined;
  }
}

export const FIRST_NUMBERING = new Numbering(0, 0n);
