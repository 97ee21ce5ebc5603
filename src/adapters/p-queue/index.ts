import type { Queue, QueueAddOptions } from 'p-queue';
import { PolicyError, problemsOf } from '../../policy/problems.js';
import { className } from '../../policy/rules-schema.js';
import { choice, named, section, Values } from '../../policy/values.js';
import { Tasks } from './tasks.js';
import { JobClass } from './turns.js';

/** The part of a policy that decides order. Everything else is p-queue's to decide, and is refused here. */
export interface FairQueueOptions {
  /** `default` always exists, with a weight of 1 unless it is given. */
  classes?: Record<string, { weight?: number; weightPer?: 'class' | 'client' } | null>;
  /** Whether a weight is the whole class's (the default), or that of each of its waiting clients. */
  weightPer?: 'class' | 'client';
}

/** What `add` takes: p-queue's own options, and whose task it is. */
export interface FairTaskOptions extends QueueAddOptions {
  /** Tasks without one are all one client's. */
  readonly client?: string;
  readonly class?: string;
  /** How much of its client's share the task uses. Default 1. */
  readonly cost?: number;
}

/** For naming the type of a fair p-queue: `PQueue<FairQueue>`. */
export interface FairQueue extends Queue<() => Promise<unknown>, FairTaskOptions> {
  remove: (id: string) => void;
}

type Task<T> = (options: { readonly signal?: AbortSignal }) => T | PromiseLike<T>;

/** `never` for a queue class that knows no clients, which so gains nothing. */
type OptionsOf<QueueType> = QueueType extends { filter(options: infer Options): unknown }
  ? 'client' extends keyof Options
    ? Options
    : never
  : never;

// p-queue does not infer the options of `add` from its `queueClass`, so users would have to spell them out.
declare module 'p-queue' {
  export default interface PQueue<QueueType, EnqueueOptionsType> {
    add<T>(task: Task<T>, options: OptionsOf<QueueType>): Promise<T>;
    addAll<T>(tasks: readonly Task<T>[], options: OptionsOf<QueueType>): Promise<T[]>;
    sizeBy(options: OptionsOf<QueueType>): number;
  }
}

const weightPer = choice('class', 'client');
const weight = new Values('code').weight();
const jobClass = section({ weight: weight.optional(), weightPer: weightPer.optional() });
const schema = section({
  classes: named(className, jobClass.nullable()).default({}),
  weightPer: weightPer.default('class'),
});

/**
 * A `queueClass` that shares a p-queue between classes by weight, and between the clients of a class equally.
 * It only orders, and never refuses. Throws a PolicyError with everything that is wrong with `options`.
 */
export function fairQueue(options: FairQueueOptions = {}): new () => FairQueue {
  const { data, error } = schema.safeParse(options);
  if (error) throw new PolicyError(problemsOf(error.issues, options));
  const classes = Object.entries({ default: null, ...data.classes } as typeof data.classes);
  const create = ([name, own]: (typeof classes)[number]): JobClass =>
    new JobClass(name, own?.weight ?? 1, (own?.weightPer ?? data.weightPer) === 'client');

  // p-queue makes a new one to clear itself, so all state belongs to the instance.
  return class extends Tasks {
    constructor() {
      super(classes.map(create));
    }
  };
}
