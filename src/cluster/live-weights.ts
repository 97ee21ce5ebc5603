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
