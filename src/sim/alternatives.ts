import { withoutCaps } from '../core/capacity/settings.js';
import type { Policy } from '../policy/schema.js';
import { type Rate, SECOND } from '../policy/units.js';
import type { Scenario } from './scenario.js';
import { meanWork } from './scenario.js';

/** Something that people use in place of fair queuing, made from the same parts. */
export interface Alternative {
  name: 'nothing' | 'fifo' | 'global-limit' | 'client-limits';
  /** How it was set up. */
  description: string;
  policy: Policy;
  oneQueue: boolean;
}

/** Keeps the identity, rules and classes, so that the rows are the same, and takes away all else. */
function stripped(policy: Policy, keepLimits: boolean): Policy {
  const uncapped = { ...withoutCaps(policy), dryRun: false, challenge: false as const };
  if (keepLimits) return uncapped;
  const classes = Object.entries(uncapped.classes).map(([name, own]) => [
    name,
    own && { ...own, limits: [], queue: undefined, priority: 0 },
  ]);
  const rules = policy.rules.map((rule) => ({ ...rule, limits: [] }));
  return { ...uncapped, limits: [], rules, classes: Object.fromEntries(classes) };
}

/** The cost a second that the backend can serve of this scenario's mix. A closed loop counts as if never kept waiting. */
function backendRate({ backend, clients }: Scenario): number {
  let cost = 0;
  let workMs = 0;
  for (const population of clients) {
    const { count, rate, concurrency = 0, think = 0 } = population;
    const perMs = count * (rate ? rate.amount / rate.windowMs : concurrency / (think + meanWork(population)));
    cost += perMs * (population.cost ?? 1);
    workMs += perMs * meanWork(population);
  }
  return (backend.slots * SECOND * cost) / workMs || Infinity;
}

const perSecond = (amount: number): Rate => ({ amount, windowMs: SECOND });
const words = (amount: number): string =>
  amount === Infinity ? 'unlimited' : `${Number(amount.toPrecision(3))}/s`;

/** Each takes its numbers from the policy where that has them, and is otherwise told the backend's true size. */
export function alternativesTo(policy: Policy, scenario: Scenario): Alternative[] {
  const bare = stripped(policy, false);
  const { rate, concurrency } = policy.capacity;
  const total = rate ? (rate.amount * SECOND) / rate.windowMs : backendRate(scenario);
  const bucket = (amount: number): Policy['limits'] => [
    {
      rate: perSecond(amount),
      burst: Math.max(1, amount / 10, ...scenario.clients.map(({ cost = 1 }) => cost)),
    },
  ];
  const hasLimits = [policy, ...Object.values(policy.classes), ...policy.rules].some(
    (owner) => owner?.limits.length,
  );
  const slots = concurrency !== undefined || rate ? concurrency : scenario.backend.slots;
  return [
    { name: 'nothing', description: 'no protection', policy: bare, oneQueue: false },
    {
      name: 'fifo',
      description: `one first-come queue of ${policy.queue.total}, with the same capacity and maxWait`,
      policy: {
        ...bare,
        capacity: { ...policy.capacity, concurrency: slots, reserve: 0 },
        queue: { ...policy.queue, depth: Infinity, target: Infinity },
      },
      oneQueue: true,
    },
    {
      name: 'global-limit',
      description: `one limit of ${words(total)} for everyone, and no queue`,
      policy: { ...bare, limits: bucket(total) },
      oneQueue: true,
    },
    {
      name: 'client-limits',
      description: `${hasLimits ? "the policy's limits" : `a limit of ${words(total / 2)} for each client, half the capacity`}, and no queue`,
      policy: hasLimits ? stripped(policy, true) : { ...bare, limits: bucket(total / 2) },
      oneQueue: false,
    },
  ];
}
