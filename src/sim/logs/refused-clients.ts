import { causeOf } from '../../limits/refusal.js';
import type { Result } from '../results.js';
import type { Fate } from '../tally.js';

const MOST_KEPT = 40_000;
const MOST_REPORTED = 100;

export interface RefusedClient extends Record<Fate, number> {
  client: string;
  sent: number;
  /** The class of its last refused request. */
  class: string;
  /** How many were refused for each reason, or by each limit; the most frequent first. */
  refusals: Record<string, number>;
}

type Counts = Omit<RefusedClient, 'refusals'> & { refusals: Record<string, number> | undefined };

const worstFirst = (a: Counts, b: Counts): number => b.refused - a.refused || b.sent - a.sent;

/** Counts for each client. When there are too many, the half that was refused least is forgotten. */
export class RefusedClients {
  /** False once a client has been forgotten: counts may then be too low. */
  exact = true;
  private clients = new Map<string, Counts>();

  add({ client, class: name, fate, refusal }: Result): void {
    let counts = this.clients.get(client);
    if (counts === undefined) {
      if (this.clients.size === MOST_KEPT) this.forget();
      counts = {
        client,
        class: name,
        sent: 0,
        served: 0,
        refused: 0,
        failed: 0,
        gaveUp: 0,
        refusals: undefined,
      };
      this.clients.set(client, counts);
    }
    counts.sent++;
    counts[fate]++;
    if (refusal === undefined) return;
    const cause = causeOf(refusal);
    counts.class = name;
    counts.refusals ??= {};
    counts.refusals[cause] = (counts.refusals[cause] ?? 0) + 1;
  }

  /** Null if there were too many to count. */
  census(): { seen: number; refused: number } | null {
    return this.exact ? { seen: this.clients.size, refused: this.refused().length } : null;
  }

  worst(): RefusedClient[] {
    return this.refused()
      .sort(worstFirst)
      .slice(0, MOST_REPORTED)
      .map(({ refusals = {}, ...counts }) => ({
        ...counts,
        refusals: Object.fromEntries(Object.entries(refusals).sort(([, a], [, b]) => b - a)),
      }));
  }

  private refused(): Counts[] {
    return [...this.clients.values()].filter(({ refused }) => refused > 0);
  }

  private forget(): void {
    const kept = [...this.clients.values()].sort(worstFirst).slice(0, MOST_KEPT / 2);
    this.clients = new Map(kept.map((counts) => [counts.client, counts]));
    this.exact = false;
  }
}
