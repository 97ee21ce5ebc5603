import { bucketFor } from '../../limits/token-bucket.js';
import type { Policy } from '../../policy/schema.js';
import type { Dispatcher } from '../capacity/dispatcher.js';
import { type ClassSettings, classSettingsOf } from '../capacity/settings.js';
import type { Ticket } from '../capacity/ticket.js';
import { TrafficClass } from '../capacity/traffic-class.js';

/** The classes of the policy in force. */
export class Classes {
  /** Removed classes too: their requests may still be running, and the next policy may bring them back. */
  readonly all: TrafficClass[] = [];
  current = new Map<string, TrafficClass>();

  constructor(private readonly dispatcher: Dispatcher) {}

  get default(): TrafficClass {
    return this.current.get('default') as TrafficClass;
  }

  configure(policy: Policy, now: number): void {
    this.current = new Map();
    for (const [name, settings] of classSettingsOf(policy)) {
      const cls = this.all.find((known) => known.name === name) ?? new TrafficClass(name, settings);
      if (!this.all.includes(cls)) this.all.push(cls);
      this.apply(cls, settings);
      cls.bucket = bucketFor(settings.refill, cls.bucket, now);
      this.current.set(name, cls);
    }
    this.adoptOrphans();
  }

  setWeight(name: string, weight: number): void {
    const cls = this.current.get(name);
    if (cls !== undefined) this.apply(cls, { ...cls.settings, weight });
  }

  private apply(cls: TrafficClass, settings: ClassSettings): void {
    const factor = settings.weight / cls.settings.weight;
    if (factor !== 1) this.dispatcher.reweigh(cls, factor);
    cls.settings = settings;
  }

  /** The request to drop when too many wait: from the class with most waiting per unit of weight. */
  mostExpendable(): Ticket | undefined {
    const load = (cls: TrafficClass): number => cls.waiting.size / cls.weightWith(cls.waitingClients);
    return this.all.reduce((worst, cls) => (load(cls) > load(worst) ? cls : worst)).mostExpendable;
  }

  /** Moves the waiting requests of removed classes to `default`, merged in by their time of arrival. */
  private adoptOrphans(): void {
    const orphans = this.all.filter(({ name }) => !this.current.has(name)).flatMap((cls) => [...cls.waiting]);
    if (orphans.length === 0) return;
    const tickets = [...this.default.waiting, ...orphans].sort((a, b) => a.arrivedAt - b.arrivedAt);
    for (const ticket of tickets) this.dispatcher.withdraw(ticket);
    for (const ticket of tickets) {
      ticket.queue = ticket.queue.client.queueIn(this.default);
      this.dispatcher.add(ticket);
    }
  }
}
