/** Bands are half an octave wide, and reach from a thousandth of a millisecond to over an hour. */
const BANDS = 64;
const bandOf = (ms: number): number => Math.max(0, Math.min(BANDS - 1, Math.floor(2 * Math.log2(ms)) + 20));

export interface Load {
  /** How many slots these requests keep busy on average. */
  slots: number;
  /** Their geometric mean. */
  typicalMs: number;
  lastAt: number;
}

/** The requests that have lately started, by how long they were expected to take. Where "quick" ends can so be chosen afterwards. */
export class Spectrum {
  private readonly workMs = new Float64Array(BANDS);
  private readonly counts = new Float64Array(BANDS);
  private readonly lastMs = new Float64Array(BANDS);
  private readonly lastAt = new Float64Array(BANDS).fill(-Infinity);
  /** The time over which the sums were gathered, faded like them. */
  private spanMs = 0;
  private fadedAt: number | undefined = undefined;

  add(ms: number, now: number): void {
    const band = bandOf(ms);
    (this.workMs[band] as number) += ms;
    (this.counts[band] as number)++;
    this.lastMs[band] = ms;
    this.lastAt[band] = now;
  }

  /** Lets the past fade by a factor of e in `memoryMs`. */
  fade(memoryMs: number, now: number): void {
    const elapsed = now - (this.fadedAt ?? now);
    this.fadedAt = now;
    if (elapsed === 0) return;
    const kept = Math.exp(-elapsed / memoryMs);
    this.spanMs = (this.spanMs + elapsed) * kept;
    for (let band = 0; band < BANDS; band++) {
      (this.workMs[band] as number) *= kept;
      (this.counts[band] as number) *= kept;
    }
  }

  /** The load of the requests that take at most `ms`. */
  upTo(ms: number): Load {
    let workMs = 0;
    let count = 0;
    let logs = 0;
    let lastAt = -Infinity;
    let lastMs = 0;
    for (let band = bandOf(ms); band >= 0; band--) {
      if ((this.lastMs[band] as number) > ms) continue;
      workMs += this.workMs[band] as number;
      const inBand = this.counts[band] as number;
      count += inBand;
      if (inBand > 0) logs += inBand * Math.log(this.lastMs[band] as number);
      if ((this.lastAt[band] as number) <= lastAt) continue;
      lastAt = this.lastAt[band] as number;
      lastMs = this.lastMs[band] as number;
    }
    return {
      slots: workMs / Math.max(this.spanMs, ms),
      typicalMs: count > 0 ? Math.exp(logs / count) : lastMs,
      lastAt,
    };
  }
}
