import { type Branch, ClassNode, Node } from '../../core/tree/node.js';
import { chargeFor, type Precedence, Tree, type Turn } from '../../core/tree/tree.js';
import { Heap, type Ranked } from '../../util/heap.js';
import { Chain } from '../../util/list.js';

/** How many clients with nothing waiting keep their credit or debt. One that is forgotten returns as a new one. */
export const IDLE_CLIENTS = 10_000;

/** Within its client's lane the lowest `rank` goes first, and the oldest among equals. */
export interface Job extends Ranked {
  readonly lane: Lane;
  readonly cost: number;
}

/** One client's jobs in one class and group. */
class Lane extends Node {
  readonly jobs = new Heap<Job>();
  /** Its neighbours among the idle lanes. */
  previous: Lane | undefined = undefined;
  next: Lane | undefined = undefined;

  constructor(
    parent: Branch,
    readonly path: string,
    readonly client: string,
    readonly cls: JobClass,
  ) {
    super(parent);
  }
}

class JobClass extends ClassNode {
  readonly lanes = new Map<string, Lane>();

  constructor(readonly name: string) {
    super();
  }
}

/** The scheduler's tree, without its caps and its clock: p-queue says when, and this says who. */
export class Lanes {
  readonly classes = new Map<string, JobClass>();
  private readonly tree = new Tree<Lane>(({ jobs }) => chargeFor((jobs.first as Job).cost));
  private readonly idle = new Chain<Lane>();
  /** No turn is corrected afterwards, so one record serves them all. */
  private readonly turn: Turn = { charge: 0, classWeight: 1, marks: 0 };

  constructor(classes: ReadonlyMap<string, Precedence>, priorityFloor: number) {
    const nodes = new Map([...classes].map(([name, precedence]) => [new JobClass(name), precedence]));
    for (const cls of nodes.keys()) this.classes.set(cls.name, cls);
    this.tree.configure(nodes, priorityFloor);
  }

  laneOf(cls: JobClass, group: readonly string[], client: string): Lane {
    const key = JSON.stringify([...group, client]);
    const lane = cls.lanes.get(key) ?? new Lane(cls.attach(group), key, client, cls);
    cls.lanes.set(key, lane);
    return lane;
  }

  add(job: Job): void {
    const { lane } = job;
    if (this.idle.has(lane)) this.idle.remove(lane);
    lane.jobs.add(job);
    this.tree.add(lane);
  }

  /** Takes out the job whose turn it is. */
  take(): Job | undefined {
    const lane = this.tree.next();
    if (lane === undefined) return undefined;
    const job = lane.jobs.first as Job;
    this.tree.serve(lane.cls, lane, this.turn);
    this.remove(job);
    return job;
  }

  remove(job: Job): void {
    const { lane } = job;
    lane.jobs.remove(job);
    this.tree.remove(lane);
    if (lane.waiting > 0) return;
    this.idle.push(lane);
    if (this.idle.size <= IDLE_CLIENTS) return;
    const oldest = this.idle.shift() as Lane;
    oldest.cls.lanes.delete(oldest.path);
    oldest.cls.detach(oldest);
  }
}
