import { type ClassSettings, refillOf } from '../../core/capacity/settings.js';
import type { Refill } from '../../limits/limit.js';
import { duesOf } from '../../policy/dues.js';
import type { Policy } from '../../policy/schema.js';
import { sumOf } from '../../util/sum.js';

export function perMs(refill: Refill | undefined): number {
  return refill ? refill.amount / refill.windowMs : Infinity;
}

/** Whether there is a capacity for classes to share. */
export function isBounded({ capacity }: Policy): boolean {
  return (capacity.concurrency ?? Infinity) !== Infinity || refillOf(capacity) !== undefined;
}

/**
 * The largest part of the capacity that its own caps leave to a class with so many clients. Slots and rates
 * cannot be compared without knowing how long requests take, so a cap counts only against its own kind, and
 * of two kinds the looser counts: either may be the one that runs out.
 */
export function ceilingOf(policy: Policy, settings: ClassSettings, clients: number): number {
  const kinds: [own: number, whole: unknown][] = [
    [Math.min(settings.concurrency, clients * settings.clientConcurrency), policy.capacity.concurrency],
    [Math.min(perMs(settings.refill), clients * perMs(settings.pace)), perMs(refillOf(policy.capacity))],
  ];
  const parts = kinds.flatMap(([own, whole]) => (Number.isFinite(whole) ? [own / (whole as number)] : []));
  return parts.length > 0 ? Math.min(1, Math.max(...parts)) : 1;
}

/** Each class's part of the capacity when every class has `clients` clients that always have requests waiting. */
export function sharesOf(
  policy: Policy,
  classes: Map<string, ClassSettings>,
  clients: number,
): Map<string, number> {
  const { concurrency } = policy.capacity;
  // What part a reserved slot is of an automatic cap is not known beforehand.
  const slots = typeof concurrency === 'number' ? concurrency : Infinity;
  const claims = [...classes].map(([name, settings]) => {
    const demand = ceilingOf(policy, settings, clients);
    return {
      name,
      priority: settings.priority,
      weight: settings.weight * (settings.weightPer === 'client' ? clients : 1),
      demand,
      reserved: Math.min(demand, settings.reserve / slots),
    };
  });
  const unusedReserves =
    sumOf([...classes.values()], ({ reserve }) => reserve / slots) -
    sumOf(claims, ({ reserved }) => reserved);
  const usable = 1 - unusedReserves;
  const dues = duesOf(claims, usable, policy.priorityFloor);
  return new Map(claims.map((claim) => [claim.name, usable * (dues.get(claim) as number)]));
}
