import { Histogram } from './histogram.js';

/** Refused is by the policy, and failed by the backend: past its backlog, or too slow. A caller that gave up heard nothing. */
export type Fate = 'served' | 'refused' | 'failed' | 'gaveUp';

/** What became of some requests. The latencies, in ms, are of those served: null if none was. */
export interface Row extends Record<Fate, number> {
  sent: number;
  p50: number | null;
  p99: number | null;
  /** The median time to a refusal. */
  refusedP50: number | null;
}

export function servedShare({ served, sent }: Row): number {
  return sent === 0 ? 0 : served / sent;
}

export class Tally {
  readonly counts = { sent: 0, served: 0, refused: 0, failed: 0, gaveUp: 0 };
  private readonly latencies = new Histogram();
  private readonly refusalTimes = new Histogram();

  add(fate: Fate, latencyMs: number): void {
    this.counts.sent++;
    this.counts[fate]++;
    if (fate === 'served') this.latencies.add(latencyMs);
    if (fate === 'refused') this.refusalTimes.add(latencyMs);
  }

  row(): Row {
    return {
      ...this.counts,
      p50: this.latencies.percentile(0.5),
      p99: this.latencies.percentile(0.99),
      refusedP50: this.refusalTimes.percentile(0.5),
    };
  }
}
