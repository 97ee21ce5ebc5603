import { Flow, RoundRobin } from './round-robin.js';

export const NO_GROUP: readonly string[] = [];

/**
 * A class, a group or a client's queue. A node is *ready* while it is in its parent's round robin: something waits
 * below it, and no cap holds it.
 */
export class Node extends Flow {
  /** What it counts for among its siblings. */
  weight = 1;
  /** Whether its queue will not drain, and so is kept short. */
  isShort = false;
  /** Its latest turn since it last had nothing waiting, in whole milliseconds. It is noted only while a queue of its class stands. */
  lastTurnAt: number | undefined = undefined;
  /** Only a branch has them. */
  declare readonly members: RoundRobin<Node> | undefined;
  /** Only a group has one. */
  declare readonly key: string | undefined;

  constructor(public parent: Branch | undefined) {
    super();
  }

  get isReady(): boolean {
    return this.parent?.members.has(this) ?? false;
  }

  /** Changes its weight. Credit and debt are restated, or a turn taken at a small weight would hold it back at a large one. */
  reweigh(weight: number): void {
    if (weight !== this.weight) this.parent?.members.reweigh(this, weight / this.weight);
    this.weight = weight;
  }

  /** With a store, says what part of its service this gateway is to give. */
  setPart(part: number): void {
    this.reweigh(part);
  }

  /** The keys of the groups above it, outermost first. */
  get groups(): string[] {
    return this.parent instanceof Group ? [...this.parent.groups, this.parent.key] : [];
  }

  /** Whether `groups` would give `path`. It allocates nothing. */
  isIn(path: readonly string[]): boolean {
    let { parent } = this;
    for (let level = path.length - 1; level >= 0; level--) {
      if (parent?.key !== path[level]) return false;
      parent = parent?.parent;
    }
    return parent?.key === undefined;
  }
}

/** A node that shares its service among its members. */
export class Branch extends Node {
  /** The members that are ready. */
  override readonly members = new RoundRobin<Node>();
  /** How many members have something waiting, held or not. */
  waitingMembers = 0;
  /** The members that are groups, by key. */
  subgroups: Map<string, Group> | undefined = undefined;
}

/** A group exists, and keeps its credit or debt, for as long as it has a member. */
export class Group extends Branch {
  memberCount = 0;

  constructor(
    parent: Branch,
    override readonly key: string,
  ) {
    super(parent);
  }
}

/** A class: the top of a tree of groups and queues. Its parent is the level of its priority. */
export class ClassNode extends Branch {
  /** Whether `weight` counts once for each member that is ready (`weightPer: client`), or once for all. */
  weightPerMember = false;
  /** `weight` is the policy's, times the part of the class's service that is to be given here. */
  private given = 1;
  private part = 1;
  groupCount = 0;

  constructor() {
    super(undefined);
  }

  /** Changes the policy's weight. */
  setWeight(weight: number): void {
    this.given = weight;
    this.reweigh(weight * this.part);
  }

  override setPart(part: number): void {
    this.part = part;
    this.reweigh(this.given * part);
  }

  /** Its weight against other classes while this many of its members wait. */
  weightWith(members: number): number {
    return this.weightPerMember ? this.weight * Math.max(1, members) : this.weight;
  }

  /** Makes room for a new queue at the end of `path`, and returns its parent. `detach` undoes it. */
  attach(path: readonly string[]): Branch {
    let branch: Branch = this;
    for (const key of path) branch = branch.subgroups?.get(key) ?? this.addGroup(branch, key);
    if (branch instanceof Group) branch.memberCount++;
    return branch;
  }

  /** Forgets an idle node, and each group above it that has no other member. */
  detach({ parent }: Node): void {
    if (!(parent instanceof Group) || --parent.memberCount > 0) return;
    parent.parent?.subgroups?.delete(parent.key);
    this.groupCount--;
    this.detach(parent);
  }

  private addGroup(parent: Branch, key: string): Group {
    const group = new Group(parent, key);
    parent.subgroups ??= new Map();
    parent.subgroups.set(key, group);
    if (parent instanceof Group) parent.memberCount++;
    this.groupCount++;
    return group;
  }
}
