import { SECOND } from '../../../policy/units.js';

/** Load stands once it has had no lull for this many completions and the shortest time, or for the longest. */
const COMPLETIONS = 150;
const SHORTEST_MS = SECOND / 2;
const LONGEST_MS = 5 * SECOND;
/** It takes this many times as long while all of it fits under the cap. */
const PATIENCE = 4;

/** Tells an overload from a burst, which fills the backend too but drains by itself. */
export class Lulls {
  private lastAt: number | undefined = undefined;
  private completions = 0;
  private wasPressed = false;

  /** Notes a completion under load. */
  noteLoad(pressed: boolean, now: number): void {
    this.lastAt ??= now;
    this.completions++;
    this.wasPressed ||= pressed;
  }

  /** Load under which the backend fails needs no time to prove itself. */
  noteOverload(now: number): void {
    this.lastAt = Math.min(this.lastAt ?? now, now - LONGEST_MS * PATIENCE);
  }

  /** Notes that the load has fallen away. Says whether it was only a burst, and yet was held back by the cap. */
  noteLull(now: number): boolean {
    const wasBurst = this.wasPressed && !this.isStanding(true, now);
    this.lastAt = now;
    this.completions = 0;
    this.wasPressed = false;
    return wasBurst;
  }

  isStanding(pressed: boolean, now: number): boolean {
    const patience = pressed ? 1 : PATIENCE;
    const neededMs = this.completions > COMPLETIONS * patience ? SHORTEST_MS : LONGEST_MS;
    return now - (this.lastAt ?? now) > neededMs * patience;
  }
}
