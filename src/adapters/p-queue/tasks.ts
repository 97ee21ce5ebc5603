import { badArgument, checkAmount } from '../../core/api/arguments.js';
import { show } from '../../policy/problems.js';
import { type Link, List } from '../../util/list.js';
import type { FairQueue, FairTaskOptions } from './index.js';
import { type Job, type JobClass, Turns } from './turns.js';

type Run = () => Promise<unknown>;

/** Its `rank` is its priority, negated. */
interface Task extends Job {
  readonly run: Run;
  readonly id: string | undefined;
  readonly signal: AbortSignal | undefined;
  idLink?: Link<Task>;
}

/** The waiting tasks of one p-queue, behind the interface that it asks of a `queueClass`. */
export class Tasks implements FairQueue {
  size = 0;
  private readonly turns = new Turns();
  /** Oldest first. p-queue lets tasks share an id. */
  private readonly byId = new Map<string | undefined, List<Task>>();
  private readonly classes: Map<string, JobClass>;

  constructor(classes: JobClass[]) {
    this.classes = new Map(classes.map((cls) => [cls.name, cls]));
  }

  /** Checks everything before it changes anything. What it throws, `add` rejects with. */
  enqueue(run: Run, options: FairTaskOptions = {}): void {
    const { client = '', class: name = 'default', cost = 1, priority = 0, id, signal } = options;
    if (typeof client !== 'string') throw badArgument('client', 'a string', client);
    const cls = this.classes.get(name);
    if (cls === undefined) {
      throw badArgument('class', `one of ${[...this.classes.keys()].join(', ')}`, name, 'string');
    }
    checkAmount('cost', cost);
    if (typeof priority !== 'number' || Number.isNaN(priority)) {
      throw badArgument('priority', 'a number', priority, 'number');
    }
    const lane = cls.laneOf(client);
    const task: Task = { run, id, signal, lane, cost, rank: -priority, order: 0, heapIndex: -1 };
    const namesakes = this.byId.get(id) ?? new List();
    this.byId.set(id, namesakes);
    task.idLink = namesakes.push(task);
    this.turns.add(task);
    this.size++;
  }

  dequeue(): Run | undefined {
    const task = this.turns.take() as Task | undefined;
    if (task !== undefined) this.unlist(task);
    return task?.run;
  }

  /** p-queue names an aborted task only by its id. To take out a namesake would leave that one unsettled for ever. */
  remove(id: string): void {
    for (const task of this.byId.get(id) ?? []) {
      if (!task.signal?.aborted) continue;
      this.turns.remove(task);
      this.unlist(task);
      return;
    }
  }

  setPriority(id: string, priority: number): void {
    const task = this.byId.get(id)?.first;
    if (task === undefined) throw new ReferenceError(`No task with the id ${show(id)} is waiting.`);
    task.rank = -priority;
    task.lane.jobs.update(task);
  }

  filter({ client, class: name, cost, priority, id }: FairTaskOptions): Run[] {
    const fits = (wanted: unknown, actual: unknown): boolean => wanted === undefined || wanted === actual;
    return [...this.byId.values()]
      .flatMap((namesakes) => [...namesakes])
      .filter(({ lane }) => fits(client, lane.client) && fits(name, lane.cls.name))
      .filter((task) => fits(cost, task.cost) && fits(priority, -task.rank) && fits(id, task.id))
      .map(({ run }) => run);
  }

  private unlist(task: Task): void {
    const namesakes = this.byId.get(task.id) as List<Task>;
    namesakes.remove(task.idLink as Link<Task>);
    if (namesakes.size === 0) this.byId.delete(task.id);
    this.size--;
  }
}
