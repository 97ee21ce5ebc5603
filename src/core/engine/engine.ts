import { type Booking, joinLimits, type Limit } from '../../limits/limit.js';
import {
  isForQueue,
  type LimitStatus,
  type Refusal,
  type RefusalReason,
  refusalOf,
} from '../../limits/refusal.js';
import type { Policy } from '../../policy/schema.js';
import { SECOND } from '../../policy/units.js';
import { Alarm } from '../../util/alarm.js';
import type { Clock } from '../../util/clock.js';
import { Accounts } from '../admission/accounts.js';
import { Admission } from '../admission/admission.js';
import { Challengeable } from '../admission/challengeable.js';
import { Ledger } from '../admission/ledger.js';
import { reviewInterval, ShortQueues } from '../admission/short-queues.js';
import { Standing } from '../admission/standing.js';
import type { Account } from '../capacity/account.js';
import { mostExpendable } from '../capacity/backlog.js';
import { Capacity } from '../capacity/capacity.js';
import { Dispatcher } from '../capacity/dispatcher.js';
import { withoutCaps } from '../capacity/settings.js';
import type { Outcome, Settlement } from '../capacity/settlement.js';
import type { Ticket, TrafficClass } from '../capacity/state.js';
import { Turns } from '../capacity/turns.js';
import { NO_GROUP } from '../tree/node.js';
import { Decisions } from './decisions.js';
import type { Observer } from './observer.js';
import type { LeasedServers, Sharing } from './sharing.js';

/** What only some fronts know of a request. */
export interface Details {
  /** Limits that apply as well as those of its class. */
  limits?: readonly Limit[] | undefined;
  /** Gives the limit that is spent in place of each one that applies. */
  replaceLimit?: ((limit: Limit) => Limit) | undefined;
  userAgent?: string | undefined;
  /** Requests of one kind are expected to take about as long. */
  kind?: string | undefined;
  /** It is refused as `challenged` if it would wait longer than this, or be refused for its queue. */
  challengeAfter?: number | undefined;
}

/**
 * The way of a request, without promises, for the fronts and the simulator to drive:
 *
 *     limits ──> client's queue ──> dispatcher ──> (the caller's work) ──> settle
 *
 * Each public method makes its change, starts whatever can now start, and only then tells the tickets' owners.
 * So an owner may call back in, and always finds a consistent state.
 */
export class Engine {
  readonly capacity = new Capacity();
  private readonly turns = new Turns(this.capacity);
  readonly dispatcher = new Dispatcher(this.capacity, this.turns, (ticket, now) =>
    this.refuseInDebt(ticket, now),
  );
  readonly classes = this.turns.classes;
  readonly accounts = new Accounts();
  readonly clients = this.accounts.clients;
  readonly groups = this.accounts.groups;
  readonly standing = new Standing(this.clients, this.classes, this.capacity);
  /** Called once each, when `close` has drained or given up. */
  readonly onClose: (() => void)[] = [];
  observer: Observer | undefined = undefined;
  /** Hears when a class comes to have a short queue, and when it has none again. It may not call back in. */
  onOverload: ((cls: TrafficClass, isOverloaded: boolean) => void) | undefined = undefined;
  sharing: Sharing | undefined = undefined;
  /** In a gateway, the servers whose caps `sharing` shares. */
  pool: LeasedServers | undefined = undefined;
  closing = false;
  readonly ledger = new Ledger();
  readonly admission = new Admission(this.ledger, this.capacity, this.dispatcher, this.classes);
  private readonly shortQueues = new ShortQueues(
    this.capacity,
    this.dispatcher,
    (ticket, now) => this.drop(ticket, 'timeout', now),
    (cls, isOverloaded) => {
      this.overloadedClasses += isOverloaded ? 1 : -1;
      this.onOverload?.(cls, isOverloaded);
    },
  );
  private overloadedClasses = 0;
  private readonly challengeable = new Challengeable();
  private readonly decisions = new Decisions();
  private readonly alarm: Alarm;
  /** No waiting request times out before this, and no queue is to be reviewed. */
  private expiresAt = Infinity;
  private returning = 0;
  private onDrained: (() => void)[] = [];

  constructor(
    public policy: Policy,
    readonly clock: Clock,
  ) {
    this.alarm = new Alarm(clock, () => this.advance(clock.now()));
    this.update(policy);
  }

  /** Takes a request in. If the ticket comes back still waiting, set its `onDecision`. */
  submit(
    key: string,
    cls: TrafficClass,
    cost: number,
    group: readonly string[] = NO_GROUP,
    details?: Details,
  ): Ticket {
    const now = this.clock.now();
    let limits = details?.limits ? joinLimits(details.limits, cls.settings.limits) : cls.settings.limits;
    if (details?.replaceLimit) limits = limits.map(details.replaceLimit);
    const ticket = this.accounts.open(key, cls, group, cost, limits, now);
    if (this.standing.isUsed) this.standing.onArrival(ticket, now);
    ticket.kind = details?.kind ?? '';
    ticket.challengeAfter = details?.challengeAfter;
    if (this.capacity.timed) this.capacity.activity.see(ticket.queue.client, now);
    this.observer?.onArrival(ticket, details?.userAgent);

    // A timer may be late, and this request must not be judged against those that should have gone by now.
    if (this.alarm.isDue(now)) this.startAndExpire(now);
    if (this.closing) this.refuse(ticket, refusalOf('closing', SECOND), now);
    else if (this.sharing !== undefined) this.sharing.judge(ticket, now);
    else this.admit(ticket, now);
    this.advance(now);
    return ticket;
  }

  /**
   * Ends a request in any state. One that still waits is abandoned, and keeps what it spent. `otherwise` is how the
   * backend did if the settlement does not say.
   */
  end(ticket: Ticket, settlement?: Settlement, otherwise: Outcome = 'ignore'): void {
    if (ticket.state === 'ended' || ticket.state === 'refused') return;
    const now = this.clock.now();
    ticket.onDecision = undefined;
    const { counters } = ticket.queue.cls;
    if (ticket.state === 'waiting') this.abandon(ticket, now);
    else {
      this.leaveSlot(ticket, now, settlement?.outcome ?? otherwise, settlement?.status);
      if (settlement !== undefined) this.settle(ticket, settlement, now);
      ticket.receipt?.send();
      counters.services.add(ticket.heldMs);
      counters.cost += ticket.settledCost;
      counters.countFailure(ticket.fault, settlement?.status);
      this.observer?.onEnd(ticket, now);
    }
    ticket.state = 'ended';
    this.accounts.close(ticket, now);
    this.advance(now);
  }

  /** Hears that the caller of a running request has left. If most of its patience went on the queue, that has lost it. */
  noteCallerLeft(ticket: Ticket): void {
    const now = this.clock.now();
    if (ticket.state === 'running' && ticket.startedAt - ticket.arrivedAt > now - ticket.startedAt)
      this.shortQueues.onLoss(ticket, now);
  }

  /**
   * Settles the cost so far of a request that has started and not ended. A later cost settles only the difference.
   * It is cheap enough to call for each chunk of a stream: a store hears of it in batches.
   */
  correctCost(ticket: Ticket, cost: number): void {
    if (ticket.state === 'waiting' || ticket.state === 'ended' || ticket.state === 'refused') return;
    if (cost === ticket.settledCost) return;
    const now = this.clock.now();
    this.settleCost(ticket, cost, now, 'running');
    this.advance(now);
  }

  /**
   * Frees the slot of a request that stays open, such as a stream. It is settled when it ends. Give an outcome only if
   * the backend has answered.
   */
  giveSlotBack(ticket: Ticket, outcome: Outcome = 'ignore', status?: number): void {
    if (ticket.state !== 'running') return;
    const now = this.clock.now();
    this.leaveSlot(ticket, now, outcome, status);
    this.advance(now);
  }

  /** Gets a slotless request a slot again, ahead of the queue. If it is left returning, set its `onDecision`. */
  retakeSlot(ticket: Ticket): void {
    if (ticket.state !== 'slotless') return;
    ticket.state = 'returning';
    ticket.queue.cls.returning.push(ticket);
    this.returning++;
    this.advance(this.clock.now());
  }

  /**
   * Starts a waiting request out of turn and slotless, since `host` keeps a slot for it and pays for the turn. Rates
   * still hold: if it cannot start yet, says in how many milliseconds to ask again. A limit in debt still refuses it.
   */
  lendSlot(host: Ticket, ticket: Ticket): number {
    const now = this.clock.now();
    const wait = this.sharing?.asking.has(ticket) ? 1 : this.capacity.tokenWait(ticket, now);
    if (wait > 0) return wait;
    if (!this.refuseInDebt(ticket, now)) {
      this.dispatcher.withdraw(ticket);
      this.capacity.spend(ticket.queue, ticket.cost, now);
      this.dispatcher.surcharge(host, ticket.cost);
      ticket.state = 'slotless';
      ticket.startedAt = now;
      this.noteStart(ticket, now);
    }
    this.advance(now);
    return 0;
  }

  limitsOf(ticket: Ticket): LimitStatus[] {
    return this.ledger.status(ticket, this.clock.now());
  }

  /** Forgets what an account has spent here on its limits. */
  clearBalances(account: Account): void {
    account.balances = [];
    this.observer?.onReset(account);
  }

  /** Puts a whole new policy in force. Queues and balances are kept. */
  update(policy: Policy): void {
    const now = this.clock.now();
    if (policy.fairness !== this.policy.fairness) this.turns.tree.restart(this.classes.all);
    this.policy = policy;
    this.ledger.changedAt = now;
    this.accounts.configure(policy.client);
    this.standing.configure(policy, now);
    this.admission.dryRun = policy.dryRun;
    const inForce = policy.dryRun ? withoutCaps(policy) : policy;
    this.classes.configure(inForce, now);
    this.capacity.configure(inForce, [...this.classes.current.values()], now);
    this.turns.reset();
    this.adoptOrphans();
    this.accounts.retire(this.classes.removed);
    this.sharing?.configure();
    this.expiresAt = now;
    this.reconsider();
  }

  /** Starts whatever a change of caps lets start. */
  reconsider(): void {
    this.dispatcher.wakeAll();
    this.advance(this.clock.now());
  }

  /** Changes a class's weight until the next `update`. */
  setWeight(name: string, weight: number): void {
    this.classes.setWeight(name, weight);
    this.turns.reset();
    this.sharing?.publishWeight(name, weight);
    this.advance(this.clock.now());
  }

  /** Refuses new requests. Resolves when nothing waits or runs, or after `timeout`, when those that wait are refused. */
  async close(timeout: number): Promise<void> {
    this.closing = true;
    await new Promise<void>((resolve) => {
      const giveUp = (): void => {
        const now = this.clock.now();
        for (const ticket of this.classes.all.flatMap((cls) => [...cls.arrivals]))
          this.drop(ticket, 'closing', now);
        for (const ticket of this.sharing?.asking ?? []) {
          this.sharing?.withdraw(ticket);
          this.refuse(ticket, refusalOf('closing', SECOND), now);
        }
        this.advance(now);
        resolve();
      };
      const cancel = timeout === Infinity ? undefined : this.clock.setTimer(giveUp, timeout);
      this.onDrained.push(() => {
        cancel?.();
        resolve();
      });
      this.advance(this.clock.now());
    });
    if (this.sharing !== undefined) await this.sharing.close();
    for (const closed of this.onClose.splice(0)) closed();
  }

  /** Puts a request in its queue, or refuses it. This and `refuse` are steps: the caller must `advance` after them. */
  admit(ticket: Ticket, now: number): void {
    const refusal = this.admission.judge(ticket, now);
    if (refusal === undefined) this.enqueue(ticket, now);
    else this.refuse(ticket, refusal, now);
  }

  private enqueue(ticket: Ticket, now: number): void {
    if (ticket.limits.length > 0 || ticket.queue.client.balances.length > 0) this.ledger.spend(ticket, now);
    if (ticket.wouldRefuse !== undefined) {
      ticket.queue.cls.counters.wouldRefuse++;
      ticket.queue.client.lastRefusal = { refusal: ticket.wouldRefuse, at: now, dryRun: true };
      this.accounts.markRefused(ticket, now);
    }
    this.dispatcher.add(ticket);
    const { settings } = ticket.queue.cls;
    this.expiresAt = Math.min(this.expiresAt, now + settings.maxWait, now + reviewInterval(settings));
    if (ticket.challengeAfter !== undefined) {
      this.challengeable.add(ticket);
      this.expiresAt = Math.min(this.expiresAt, now + ticket.challengeAfter);
    }
    if (settings.depth === 0) this.startOrRefuse(ticket, now);
    if (this.dispatcher.waiting > this.policy.queue.total) this.makeRoom(now);
  }

  private makeRoom(now: number): void {
    const before = this.dispatcher.waiting;
    this.startAll(now);
    if (this.dispatcher.waiting === before) this.drop(mostExpendable(this.classes.all), 'queue-full', now);
  }

  /** Under `depth: 0` nothing waits. A request that seemed able to start may not, since its own arrival counts against a reserve. */
  private startOrRefuse(ticket: Ticket, now: number): void {
    this.startAll(now);
    if (ticket.state === 'waiting') this.drop(ticket, 'limit', now);
  }

  advance(now: number): void {
    this.startAndExpire(now);
    if (this.dispatcher.waiting > 0) this.alarm.ringBy(Math.min(this.dispatcher.nextAt, this.expiresAt), now);
    else if (this.overloadedClasses > 0 && !this.closing) this.alarm.ringBy(this.expiresAt, now);
    else this.rest();
    if (this.standing.isUsed) this.standing.observe(this.dispatcher.waiting, now);
    if (this.classes.removed.length > 0) this.forgetDrainedClasses();
    this.decisions.announce();
  }

  /** A removed class is kept until its requests have ended, and its overload with them. */
  private forgetDrainedClasses(): void {
    const { classes, accounts } = this;
    const drained = classes.removed.filter((cls) => cls.shortQueues === 0 && accounts.takeDrained(cls));
    if (drained.length === 0) return;
    classes.forget(drained);
    this.turns.reset();
  }

  private rest(): void {
    this.alarm.clear();
    this.expiresAt = Infinity;
    this.challengeable.clear();
    if (this.closing && this.capacity.running === 0 && !this.sharing?.asking.size)
      for (const drained of this.onDrained.splice(0)) drained();
  }

  private startAndExpire(now: number): void {
    const { capacity } = this;
    if (this.dispatcher.waiting > 0 && capacity.flights.auto && capacity.silentAt <= now)
      capacity.letOneIn(now);
    if (capacity.hasSlot) this.startAll(now);
    if (this.expiresAt <= now) this.expire(now);
  }

  private expire(now: number): void {
    for (const ticket of this.challengeable.takeDue(now))
      if (this.admission.isBehindOthers(ticket)) this.drop(ticket, 'challenged', now);
    this.expiresAt = this.challengeable.nextAt;
    for (const cls of this.classes.all) {
      const { arrivals, settings } = cls;
      while (arrivals.first !== undefined && arrivals.first.arrivedAt + settings.maxWait <= now) {
        this.drop(arrivals.first, 'timeout', now);
      }
      const reviewAt = this.shortQueues.expire(cls, now);
      const timeoutAt = (arrivals.first?.arrivedAt ?? Infinity) + settings.maxWait;
      this.expiresAt = Math.min(this.expiresAt, reviewAt, timeoutAt);
    }
    this.startAll(now);
  }

  private startAll(now: number): void {
    this.sharing?.checkLeases(now);
    if (this.returning > 0) this.startReturning(now);
    while (this.capacity.hasSlot) {
      const ticket = this.dispatcher.dispatch(now);
      if (ticket === undefined) return;
      ticket.state = 'running';
      this.noteStart(ticket, now);
    }
  }

  private noteStart(ticket: Ticket, now: number): void {
    const { counters } = ticket.queue.cls;
    counters.decisions.served++;
    counters.waits.add(now - ticket.arrivedAt);
    this.shortQueues.onStart(ticket, now);
    this.observer?.onStart(ticket, now);
    this.decisions.add(ticket);
  }

  private startReturning(now: number): void {
    const { capacity } = this;
    for (const cls of this.classes.byPriority) {
      for (const ticket of cls.returning) {
        if (!capacity.hasSlot) return;
        if (!capacity.mayRetake(ticket.queue)) continue;
        this.leaveSlot(ticket, now, 'ignore');
        capacity.takeSlot(ticket, now);
        ticket.state = 'running';
        this.decisions.add(ticket);
      }
    }
  }

  /** Makes a running or returning request slotless. */
  private leaveSlot(ticket: Ticket, now: number, outcome: Outcome, status?: number): void {
    if (ticket.state === 'returning') {
      ticket.queue.cls.returning.remove(ticket);
      this.returning--;
    } else if (ticket.state === 'running') {
      if (this.standing.isUsed) this.standing.onAnswer(ticket, outcome, status, now);
      this.capacity.freeSlot(ticket, outcome, this.dispatcher.waiting, now);
      if (ticket.timed) this.dispatcher.recharge(ticket, ticket.heldMs);
      this.dispatcher.wake(ticket.queue);
    }
    ticket.state = 'slotless';
  }

  private abandon(ticket: Ticket, now: number): void {
    if (!this.sharing?.withdraw(ticket)) {
      this.shortQueues.onLoss(ticket, now);
      this.dispatcher.withdraw(ticket);
    }
    ticket.queue.cls.counters.decisions.abandoned++;
  }

  private settle(ticket: Ticket, settlement: Settlement, now: number): void {
    if (settlement.cost !== undefined) this.settleCost(ticket, settlement.cost, now, 'arrival');
    this.ledger.settle(ticket, settlement, now);
  }

  private settleCost(ticket: Ticket, cost: number, now: number, booking: Booking): void {
    const difference = cost - ticket.settledCost;
    if (difference === 0) return;
    ticket.settledCost = cost;
    this.ledger.correctCost(ticket, difference, now, booking);
    this.capacity.spend(ticket.queue, difference, now);
    if (!ticket.timed) this.dispatcher.recharge(ticket, cost);
    this.dispatcher.wake(ticket.queue);
  }

  /** Limits are checked on arrival, by estimates. Without this, a whole queue would run on a budget that is long spent. */
  private refuseInDebt(ticket: Ticket, now: number): boolean {
    if (!this.ledger.hasOverruns || this.policy.dryRun) return false;
    const refusal = this.ledger.checkDebt(ticket, now);
    if (refusal === undefined) return false;
    this.admission.drop(ticket, 'limit', now);
    this.refuse(ticket, refusal, now);
    return true;
  }

  private drop(ticket: Ticket, reason: RefusalReason, now: number): void {
    this.refuse(ticket, this.admission.drop(ticket, reason, now), now);
  }

  refuse(ticket: Ticket, given: Refusal, now: number): void {
    const isChallenged = ticket.challengeAfter !== undefined && isForQueue(given);
    const refusal = isChallenged ? refusalOf('challenged', given.retryAfterMs) : given;
    if (isForQueue(given) && given.reason !== 'challenged') this.shortQueues.onLoss(ticket, now);
    ticket.refusal = refusal;
    ticket.queue.client.lastRefusal = { refusal, at: now, dryRun: false };
    ticket.queue.cls.counters.decisions[refusal.reason]++;
    this.observer?.onRefusal(ticket, refusal, now);
    if (refusal.reason !== 'overloaded' && !isChallenged) this.accounts.markRefused(ticket, now);
    if (this.standing.isUsed) this.standing.onRefusal(ticket, refusal, now);
    ticket.state = 'refused';
    this.accounts.close(ticket, now);
    this.decisions.add(ticket);
  }

  /** Moves the waiting requests of removed classes to `default`, merged in by their time of arrival. */
  private adoptOrphans(): void {
    const { removed, default: heir } = this.classes;
    const orphans = removed.flatMap((cls) => [...cls.arrivals]);
    if (orphans.length === 0) return;
    const tickets = [...heir.arrivals, ...orphans].sort((a, b) => a.arrivedAt - b.arrivedAt);
    for (const ticket of tickets) this.dispatcher.withdraw(ticket);
    for (const ticket of tickets) {
      this.accounts.move(ticket, heir);
      this.dispatcher.add(ticket);
    }
  }
}
