import type { Node } from './node.js';

/** How many rises show that a queue keeps growing. A burst is one rise, or two if a review falls in the midst of it. */
const RISES = 4;
/** A branch needs more, so that a member that is the cause is found out first. */
const BRANCH_RISES = 6;
/** Where there is or has just been an overload, fewer do, and they need not have done harm. */
const WARY_RISES = 2;
/** After this many reviews without a rise, a queue has stopped growing. */
const RISES_LAST = 60;
/** A branch is overloaded only if this many of its members suffer. Fewer are judged one by one. */
const MANY = 3;
/** Requests are being lost when there is one for every ten that start. Fewer may be callers who changed their minds. */
const LOSING = 1 / 10;
/** How much of those two counts is left after a review. */
const FADING = 3 / 4;

/** How long the oldest request of a queue has waited: less than the target, more, or so long that it does harm. */
export type Wait = 'brief' | 'standing' | 'long';

/**
 * Tells whether one node's queue will drain. It will not if it keeps growing while that already does harm: its oldest
 * request has waited long, or requests are being lost. A lost request counts as growth, since it was never served.
 *
 * A burst grows once, a fixed number of callers cannot grow, and a short busy spell ends before it does harm.
 */
export class Trend {
  /** When it was last found not to drain, and when it last lost a request since. */
  foundAt = -Infinity;
  lostAt = -Infinity;
  /** Of a branch: the member that lost that request, and the arrival of the newest request that has started. */
  loser: Node | undefined = undefined;
  newestStarted = -Infinity;
  /** The longest wait below it that the present review has met. */
  waitedMs = 0;
  private totalLost = 0;
  private recentlyLost = 0;
  private recentlyStarted = 0;
  /** The greatest length since it began to stand; how often that has risen by more than chance, and how often while it did harm. */
  private high = Infinity;
  private rises = 0;
  private harmfulRises = 0;
  private sinceRise = 0;
  private sufferers: Set<Node> | undefined = undefined;

  constructor(private readonly isBranch: boolean) {}

  noteStart(arrivedAt: number): void {
    this.recentlyStarted++;
    this.newestStarted = Math.max(this.newestStarted, arrivedAt);
  }

  noteLoss(): void {
    this.totalLost++;
    this.recentlyLost++;
  }

  /** Notes a member that has lost a request, or has one that has waited long. */
  noteSufferer(member: Node): void {
    this.sufferers ??= new Set();
    if (this.sufferers.size < MANY) this.sufferers.add(member);
  }

  /** Call at even intervals. Says whether the queue has now shown that it will not drain. */
  review(length: number, wait: Wait, isWary: boolean): boolean {
    const isLosing = this.recentlyLost > LOSING * Math.max(1, this.recentlyStarted);
    this.recentlyLost *= FADING;
    this.recentlyStarted *= FADING;
    const level = length + this.totalLost;
    if ((wait === 'brief' && !isLosing) || ++this.sinceRise > RISES_LAST) this.restart();
    if (wait !== 'long' && !isLosing) this.forgetHarm();
    const doesHarm = this.isBranch ? this.sufferers?.size === MANY : wait === 'long' || isLosing;
    if (this.high === Infinity) this.high = level;
    // The length of a queue that is not growing varies by about its square root.
    if (level > this.high + Math.sqrt(length)) {
      this.high = level;
      this.sinceRise = 0;
      this.rises++;
      if (doesHarm) this.harmfulRises++;
    }
    if (isWary) return doesHarm && this.rises >= WARY_RISES;
    return this.harmfulRises >= (this.isBranch ? BRANCH_RISES : RISES);
  }

  /** Hears that a member with `part` of its `length` has turned short. A large one explains the growth so far. */
  discount(part: number, length: number): void {
    if (MANY * part >= length) this.restart();
    else this.high -= part;
  }

  /** Forgets the evidence so far. */
  restart(): void {
    this.high = Infinity;
    this.rises = this.sinceRise = 0;
    this.forgetHarm();
  }

  private forgetHarm(): void {
    this.harmfulRises = 0;
    this.sufferers = undefined;
  }
}
