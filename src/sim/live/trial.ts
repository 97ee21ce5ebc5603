import { setTimeout as sleep } from 'node:timers/promises';
import type { Batch, Group } from './arrivals.js';
import type { LiveBackendModel } from './backend.js';
import type { Front } from './front.js';
import { Load, type LoadOptions, type LoadReport } from './load.js';
import { type ServerThread, startThread } from './thread.js';

/** What stays the same from one round to the next. */
export interface Rig extends LoadOptions {
  backend: LiveBackendModel;
  /** Other clients' traffic beforehand, so that what is measured is servers whose code has been compiled. */
  primeMs?: number;
}

export interface Round {
  groups: readonly (Group | Batch)[];
  /** The start of the load, which is not counted, while queues fill. */
  warmUpMs: number;
  measureMs: number;
  /** In place of the rig's. */
  seed?: number;
  /** Whether its requests are reported together with all those in the last round's report. */
  addsToLast?: boolean;
}

export interface Trial extends Rig, Round {}

export interface TrialReport extends Omit<LoadReport, 'usefulMs'> {
  /** Both are shares of the slots' time: that spent on work, and on work whose caller still waited for it. */
  backend: { busy: number; useful: number; gapMs: number | null };
}

export type Play = (round: Round) => Promise<TrialReport>;

const PRIMER: Group = { name: 'primer', count: 10, rate: 300, workMs: 1 };

/** Uses a resource, and closes it however that ends. */
export async function closing<Resource extends { close(): Promise<void> }, Result>(
  resource: Resource,
  use: (resource: Resource) => Promise<Result>,
): Promise<Result> {
  try {
    return await use(resource);
  } finally {
    await resource.close();
  }
}

/** Stops the groups, and has the backend answer without working until nothing is left in it or before it. */
async function drain(load: Load, backend: ServerThread, groups: Round['groups']): Promise<void> {
  for (const { name } of groups) load.stop(name);
  do await Promise.all([backend.call('flush'), sleep(2)]);
  while (load.open > 0);
}

/**
 * Starts a backend in another thread and `front` before it, and lets `use` play rounds of load from this thread,
 * one at a time. Each leaves the queues empty. Leaves nothing running.
 */
export async function withRig<Result>(
  rig: Rig,
  front: Front,
  use: (play: Play) => Promise<Result>,
): Promise<Result> {
  const thread = await startThread(new URL('./backend-thread.js', import.meta.url), rig.backend);
  return closing(thread, async (backend) =>
    closing(await front(backend.url, rig.backend.slots), ({ url }) =>
      closing(new Load(url, rig), async (load) => {
        if (rig.primeMs) {
          load.start(PRIMER);
          await sleep(rig.primeMs);
          await drain(load, backend, [PRIMER]);
        }
        return use(async ({ groups, warmUpMs, measureMs, seed, addsToLast }) => {
          for (const group of groups) load.start(group, seed);
          await sleep(warmUpMs);
          const [{ usefulMs, ...report }, busy, gapMs] = await Promise.all([
            load.measure(measureMs, addsToLast),
            backend.call<number>('busyOver', measureMs),
            backend.call<number | null>('gapOver', measureMs),
          ]);
          await drain(load, backend, groups);
          const useful = usefulMs / (rig.backend.slots * measureMs);
          return { ...report, backend: { busy, useful, gapMs } };
        });
      }),
    ),
  );
}

/** One round, on a rig of its own. */
export function runTrial(trial: Trial, front: Front): Promise<TrialReport> {
  return withRig(trial, front, (play) => play(trial));
}
