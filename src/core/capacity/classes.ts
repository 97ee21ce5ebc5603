import { bucketFor } from '../../limits/token-bucket.js';
import type { Policy } from '../../policy/schema.js';
import type { Tree } from '../tree/tree.js';
import { classSettingsOf } from './settings.js';
import { type Queue, TrafficClass } from './state.js';

/** The classes of the policy in force. */
export class Classes {
  /** Removed classes too: their requests may still be running, and the next policy may bring them back. */
  readonly all: TrafficClass[] = [];
  current = new Map<string, TrafficClass>();
  /** `all`, highest priority first. */
  byPriority: TrafficClass[] = [];
  /** Set by `configure`, since every policy has this class. */
  default!: TrafficClass;
  priorityFloor = 0;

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
    this.byPriority = this.all.toSorted((a, b) => b.settings.priority - a.settings.priority);
    this.apply();
  }

  setWeight(name: string, weight: number): void {
    const cls = this.current.get(name);
    if (cls === undefined) return;
    cls.settings = { ...cls.settings, weight };
    this.apply();
  }

  private apply(): void {
    this.tree.configure(new Map(this.all.map((cls) => [cls, cls.settings])), this.priorityFloor);
  }
}
