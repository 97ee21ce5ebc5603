import type { Engine } from '../engine/engine.js';

export interface ClassStats {
  weight: number;
  queued: number;
  running: number;
  /** Requests that were given a slot, and requests that were refused, since the start. */
  served: number;
  refused: number;
  /** Requests that were let in only because of a `dryRun`. */
  wouldRefuse: number;
}

export interface Stats {
  queued: number;
  running: number;
  /** How many clients are remembered. */
  clients: number;
  /** The cap on `running`; Infinity if there is none. */
  concurrency: number;
  classes: Record<string, ClassStats>;
  /** Only with a store: whether it answers, how many schedulers were last known to share it, and how many more have capacity kept for them. */
  store?: { up: boolean; gateways: number; missing: number };
}

export function statsOf({ load, clients, classes, sharing }: Engine): Stats {
  const rows = [...classes.current.values()].map(({ name, settings, waiting, running, counters }) => {
    const { decisions, refused, wouldRefuse } = counters;
    return [
      name,
      {
        weight: settings.weight,
        queued: waiting,
        running,
        served: decisions.served,
        refused,
        wouldRefuse,
      },
    ];
  });
  return {
    queued: load.waiting,
    running: load.running,
    clients: clients.size,
    concurrency: load.cap,
    classes: Object.fromEntries(rows),
    ...(sharing && { store: { up: sharing.up, gateways: sharing.gateways, missing: sharing.missing } }),
  };
}
