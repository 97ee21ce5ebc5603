import type { Queue, QueueAddOptions } from 'p-queue';

/** What `add` takes: p-queue's own options, and whose task it is. */
export interface FairTaskOptions extends QueueAddOptions {
  /** Tasks without one are all one client's. */
  readonly client?: string;
  /** The groups that the client stands in, outermost first. Each group gets an equal share, which its members split. */
  readonly group?: string | readonly string[];
  readonly class?: string;
  /** How much of its client's share the task uses. Default 1. */
  readonly cost?: number;
}

/** For naming the type of a fair p-queue: `PQueue<FairQueue>`. */
export interface FairQueue extends Queue<() => Promise<unknown>, FairTaskOptions> {
  remove: (id: string) => void;
}
