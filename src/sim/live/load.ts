import { Histogram } from '../histogram.js';
import { type Row, Tally } from '../tally.js';
import { Arrivals, type Group } from './arrivals.js';
import { WORK_HEADER } from './backend.js';
import { Connections } from './connections.js';

/** The request header that names the client. */
export const KEY_HEADER = 'x-key';

/** The generator has kept up if 99% of its requests left at most this late. */
const TOLERATED_LAG_MS = 10;
/** A generator that is behind still has to read answers, so it sends no more than this at a go. */
const BATCH = 200;

export interface LoadOptions {
  seed?: number;
  /** A request that hears nothing for this long has failed. */
  timeoutMs?: number;
}

/** The backend's time that a client asked for, and that which went into the answers it got. */
export interface Usage {
  askedMs: number;
  servedMs: number;
}

export interface LoadReport {
  groups: Record<string, Row>;
  /** For each group, its clients that sent anything. A group that rotates its keys is one client. */
  clients: Record<string, Usage[]>;
  /** `lagMs` is the p99 of how late requests left. The latencies include it. */
  generator: { keptUp: boolean; lagMs: number };
}

class GroupTally extends Tally {
  readonly clients = new Map<string, Usage>();

  usageOf(client: string): Usage {
    const usage = this.clients.get(client) ?? { askedMs: 0, servedMs: 0 };
    this.clients.set(client, usage);
    return usage;
  }
}

/** The requests planned for [from, to). */
interface Window {
  from: number;
  to: number;
  tallies: Map<string, GroupTally>;
  lags: Histogram;
  unanswered: number;
  finish(): void;
}

/**
 * Open-loop load: requests leave on a plan, whatever became of earlier ones, and latency counts from the
 * planned time. So neither a slow server nor a slow generator can make the figures look better.
 */
export class Load {
  private readonly pool: Connections;
  private readonly seed: number;
  private readonly streams = new Map<string, Arrivals>();
  private window: Window | undefined;
  private last: Pick<Window, 'tallies' | 'lags'> | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(url: string, { seed = 1, timeoutMs = 15_000 }: LoadOptions = {}) {
    this.seed = seed;
    this.pool = new Connections(url, {
      connectTimeout: timeoutMs,
      headersTimeout: timeoutMs,
      bodyTimeout: timeoutMs,
    });
  }

  /** How many requests have been sent and not answered. */
  get open(): number {
    return this.pool.open;
  }

  /** Starts a group, in place of any with the same name. */
  start(group: Group, seed = this.seed): void {
    this.streams.set(group.name, new Arrivals(group, seed, performance.now()));
    this.tick();
  }

  /** The group sends no more. What it has sent runs on. */
  stop(name: string): void {
    this.streams.delete(name);
  }

  /**
   * Counts the requests planned for the next `ms`, and waits for their answers. The load goes on meanwhile,
   * so the last of them meet the same contention as the first. Outside a measurement nothing is kept.
   * With `addsToLast`, the report also covers all that the last one did.
   */
  async measure(ms: number, addsToLast = false): Promise<LoadReport> {
    if (this.window) throw new Error('a measurement is already under way');
    if (!addsToLast) this.last = undefined;
    this.last ??= {
      tallies: new Map([...this.streams.keys()].map((name) => [name, new GroupTally()])),
      lags: new Histogram(),
    };
    const { tallies, lags } = this.last;
    await new Promise<void>((finish) => {
      const from = performance.now();
      this.window = { from, to: from + ms, tallies, lags, unanswered: 0, finish };
      this.tick();
    });
    this.window = undefined;
    const lagMs = lags.percentile(0.99) ?? 0;
    return {
      groups: Object.fromEntries([...tallies].map(([name, tally]) => [name, tally.row()])),
      clients: Object.fromEntries([...tallies].map(([name, { clients }]) => [name, [...clients.values()]])),
      generator: { keptUp: lagMs <= TOLERATED_LAG_MS, lagMs },
    };
  }

  /** Stops every group and drops the connections. A measurement under way ends with what it has. */
  async close(): Promise<void> {
    this.streams.clear();
    await this.pool.destroy();
    clearTimeout(this.timer);
    this.window?.finish();
  }

  private readonly tick = (): void => {
    clearTimeout(this.timer);
    const now = performance.now();
    let stream = this.soonest();
    for (let sent = 0; stream && stream.next <= now && sent < BATCH; sent++) {
      this.sendNext(stream);
      stream = this.soonest();
    }
    const next = stream?.next ?? Infinity;
    const { window } = this;
    if (window?.unanswered === 0 && Math.min(now, next) >= window.to) window.finish();
    // Waking at least this often notices the end of a window, however rare the requests are.
    if (stream || window) this.timer = setTimeout(this.tick, Math.min(Math.max(next - now, 1), 20));
  };

  /** Groups take turns by planned time, or the first of them would always reach a full backlog first. */
  private soonest(): Arrivals | undefined {
    let first: Arrivals | undefined;
    for (const stream of this.streams.values()) if (!first || stream.next < first.next) first = stream;
    return first;
  }

  private sendNext(stream: Arrivals): void {
    const { group, next: planned } = stream;
    const { method = 'GET', path = '/' } = group;
    const key = stream.take();
    const workMs = stream.work();
    const headers = { [KEY_HEADER]: key, [WORK_HEADER]: `${workMs}`, ...group.headers };
    const request = { method, path, headers };
    const { window } = this;
    if (!window || planned < window.from || planned >= window.to) {
      this.pool.send(request, () => {});
      return;
    }
    const tally = window.tallies.get(group.name) ?? new GroupTally();
    window.tallies.set(group.name, tally);
    window.lags.add(performance.now() - planned);
    window.unanswered++;
    const usage = tally.usageOf(group.rotate ? '' : key);
    usage.askedMs += workMs;
    this.pool.send(request, (outcome) => {
      window.unanswered--;
      if (outcome === 'served') usage.servedMs += workMs;
      tally.add(outcome, performance.now() - planned);
    });
  }
}
