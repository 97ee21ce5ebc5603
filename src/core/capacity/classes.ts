import { bucketFor } from '../../limits/token-bucket.js';
import type { Policy } from '../../policy/schema.js';
import type { Tree } from '../tree/tree.js';
import { classSettingsOf } from './settings.js';
import { type Queue, TrafficClass } from './state.js';

/** The classes of the policy in force. */
export class Classes {
  /** Removed classes too, until their last requests have ended. */
  all: TrafficClass[] = [];
  current = new Map<string, TrafficClass>();
  /** `all`, highest priority first. */
  byPriority: TrafficClass[] = [];
  /** Set by `configure`, since every policy has this class. */
  default!: TrafficClass;
  priorityFloor = 0;
  /** Those of `all` that are not `current`. */
  removed: TrafficClass[] = [];
  /** How many requests were challenged in classes that are forgotten, so that the total never falls. */
  challengedBefore = 0;

  constructor(private readonly tree: Tree<Queue>) {}

  configure(policy: Policy, now: number): void {
    this.current = new Map();
    this.priorityFloor = policy.priorityFloor;
    for (const [name, settings] of classSettingsOf(policy)) {
      const cls = this.all.find((known) => known.name === name) ?? new TrafficClass(name, settings);
      if (!this.all.includes(cls)) this.all.push(cls);
      cls.settings = settings;
      cls.bucket = bucketFor(settings.refill, cls.bucket, now);
      this.current.set(name, cls);
    }
    // What still runs in a removed class stays under the `perClient.concurrency` that it shares with the others.
    const clientConcurrency = policy.perClient.concurrency ?? Infinity;
    for (const cls of this.all) {
      if (!this.current.has(cls.name) && cls.settings.inheritsConcurrency)
        cls.settings = { ...cls.settings, clientConcurrency, hasCaps: true };
    }
    this.default = this.current.get('default') as TrafficClass;
    this.apply();
  }

  /** Forgets removed classes, which must have no request left. */
  forget(drained: readonly TrafficClass[]): void {
    for (const { counters } of drained) this.challengedBefore += counters.decisions.challenged;
    this.all = this.all.filter((cls) => !drained.includes(cls));
    this.apply();
  }

  setWeight(name: string, weight: number): void {
    const cls = this.current.get(name);
    if (cls === undefined) return;
    cls.settings = { ...cls.settings, weight };
    this.apply();
  }

  private apply(): void {
    this.removed = this.all.filter(({ name }) => !this.current.has(name));
    this.byPriority = this.all.toSorted((a, b) => b.settings.priority - a.settings.priority);
    this.tree.configure(new Map(this.all.map((cls) => [cls, cls.settings])), this.priorityFloor);
  }
}
