import { chargeFor } from '../../core/capacity/dispatcher.js';
import { Flow, RoundRobin } from '../../core/tree/round-robin.js';
import { Heap, type Ranked } from '../../util/heap.js';
import { type Link, List } from '../../util/list.js';

/** How many clients with nothing waiting keep their credit or debt. One that is forgotten returns as a new one. */
export const IDLE_CLIENTS = 10_000;

/** Within its client's lane the lowest `rank` goes first, and the oldest among equals. */
export interface Job extends Ranked {
  readonly lane: Lane;
  readonly cost: number;
}

/** One client's jobs in one class. */
class Lane extends Flow {
  readonly jobs = new Heap<Job>();
  idleLink: Link<Lane> | undefined = undefined;

  constructor(
    readonly client: string,
    readonly cls: JobClass,
  ) {
    super();
  }
}

export class JobClass extends Flow {
  readonly waiting = new RoundRobin<Lane>();
  readonly lanes = new Map<string, Lane>();

  constructor(
    readonly name: string,
    readonly weight: number,
    readonly perClient: boolean,
  ) {
    super();
  }

  laneOf(client: string): Lane {
    const lane = this.lanes.get(client) ?? new Lane(client, this);
    this.lanes.set(client, lane);
    return lane;
  }
}

/**
 * The dispatcher's two round robins, without its caps and its clock: here p-queue says when, and this says who.
 * A lane is either in its class's round robin or on the idle list.
 */
export class Turns {
  private readonly classes = new RoundRobin<JobClass>();
  private readonly idle = new List<Lane>();

  add(job: Job): void {
    const { lane } = job;
    const { cls } = lane;
    lane.jobs.add(job);
    if (lane.jobs.size > 1) return;
    if (lane.idleLink !== undefined) this.idle.remove(lane.idleLink);
    lane.idleLink = undefined;
    const charge = chargeFor(job.cost);
    cls.waiting.join(lane, charge);
    if (cls.waiting.size === 1) this.classes.join(cls, charge / cls.weight);
  }

  /** Takes out the job whose turn it is, and charges for it as `Dispatcher.serveClass` does. */
  take(): Job | undefined {
    const cls = this.classes.next();
    if (cls === undefined) return undefined;
    const { waiting, perClient } = cls;
    const lane = waiting.next() as Lane;
    const job = lane.jobs.first as Job;
    const charge = chargeFor(job.cost);
    const express = waiting.serve(lane, charge, 1);
    const prepaid = perClient && express && (waiting.size > 1 || lane.jobs.size === 1);
    const weight = prepaid ? Infinity : cls.weight * (perClient ? waiting.size : 1);
    const due = perClient && !express ? waiting.payForRounds(charge) : charge;
    this.classes.serve(cls, charge, weight * (charge / due));
    this.remove(job);
    return job;
  }

  remove(job: Job): void {
    const { lane } = job;
    const { cls } = lane;
    lane.jobs.remove(job);
    if (lane.jobs.size > 0) return;
    cls.waiting.leave(lane);
    if (cls.waiting.size === 0) this.classes.leave(cls);
    lane.idleLink = this.idle.push(lane);
    if (this.idle.size > IDLE_CLIENTS) this.forget(this.idle.first as Lane);
  }

  private forget(lane: Lane): void {
    this.idle.remove(lane.idleLink as Link<Lane>);
    lane.cls.lanes.delete(lane.client);
  }
}
