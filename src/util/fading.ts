/** A sum in which the past fades by a factor of e in `memoryMs`. */
export class Fading {
  private sum = 0;
  private summedAt = 0;

  constructor(private readonly memoryMs: number) {}

  at(now: number): number {
    return this.sum * Math.exp((this.summedAt - now) / this.memoryMs);
  }

  /** How much has lately been added a second: an exponentially weighted average. */
  rate(now: number): number {
    return (this.at(now) * 1000) / this.memoryMs;
  }

  /** Amounts that come within a hundredth of the memory count as of one time, which spares most of the arithmetic. */
  add(amount: number, now: number): void {
    if (now - this.summedAt > this.memoryMs / 100) {
      this.sum = this.at(now);
      this.summedAt = now;
    }
    this.sum += amount;
  }
}
