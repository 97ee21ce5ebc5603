import { isDeepStrictEqual } from 'node:util';
import { type Budget, budgetOf, heldUnder, type Payer } from '../core/admission/budgets.js';
import type { Account } from '../core/capacity/state.js';
import type { Engine } from '../core/engine/engine.js';
import type { Limit } from '../limits/limit.js';
import type { LimitStatus } from '../limits/refusal.js';
import { policyLimitsOf } from './policy-limits.js';

export interface LimitRow extends LimitStatus {
  /** Its name or, for a rule's limit that was given none, its rate and what the rule matches. */
  label: string;
  /** The most that can be left. */
  burst: number;
  /** The key of the group whose balance it is, or null for the client's own. */
  group: string | null;
  dryRun: boolean;
  /** Whether the figures are the store's, and not only this gateway's. */
  shared: boolean;
}

function accountOf({ clients, groups }: Engine, { key, isGroup }: Payer): Account | undefined {
  return (isGroup ? groups : clients).find(key);
}

/** One limit for each balance. Of several with one name, it is the one last spent on, or else the first. */
function oneOfEachName(limits: readonly Limit[], account: Account | undefined): Limit[] {
  const byName = new Map<string, Limit>();
  for (const limit of limits) {
    const name = `${limit.count}:${limit.name}`;
    if (!byName.has(name) || isDeepStrictEqual(heldUnder(account, limit)?.terms, limit))
      byName.set(name, limit);
  }
  return [...byName.values()];
}

async function rowsOf(
  engine: Engine,
  payer: Payer,
  ofClass: readonly Limit[],
  pays: (limit: Limit) => boolean,
): Promise<LimitRow[]> {
  const { all, labels } = policyLimitsOf(engine);
  const account = accountOf(engine, payer);
  const limits = oneOfEachName([...ofClass, ...all].filter(pays), account);
  const shared = limits.length > 0 ? await engine.sharing?.budgetsOf(payer, limits) : undefined;
  return limits.flatMap((limit, index) => {
    const { name, count, amount: quota, windowMs, burst, dryRun } = limit;
    const budget: Budget =
      shared?.[index] ?? budgetOf(account, limit, engine.clock.now(), engine.ledger.changedAt);
    const remaining = Math.floor(budget.remaining + 1e-9);
    if (remaining >= Math.floor(burst) && !ofClass.includes(limit) && !heldUnder(account, limit)) return [];
    return {
      name,
      label: Object.hasOwn(labels, name) ? (labels[name] as string) : name,
      count,
      quota,
      windowMs,
      burst,
      remaining,
      resetMs: budget.resetMs,
      group: payer.isGroup ? payer.key : null,
      dryRun,
      shared: shared !== undefined,
    };
  });
}

/** What is left of the limits of a client's class, and of any other that it or its outermost group has spent on. */
export async function limitsOfClient(
  engine: Engine,
  key: string,
  className: string | undefined,
  group: string | undefined,
): Promise<LimitRow[]> {
  const cls = className === undefined ? undefined : engine.classes.current.get(className);
  const ofClass = cls?.settings.limits ?? [];
  const isGroups = ({ per }: Limit): boolean => per === 'group' && group !== undefined;
  const rows = await Promise.all([
    rowsOf(engine, { key, isGroup: false }, ofClass, (limit) => !isGroups(limit)),
    group === undefined ? [] : rowsOf(engine, { key: group, isGroup: true }, ofClass, isGroups),
  ]);
  return rows.flat();
}

/** Gives a payer's budgets back. False if there is a store, and it could not be told. */
export async function resetLimits(engine: Engine, payer: Payer): Promise<boolean> {
  const isShared = (await engine.sharing?.reset(payer, policyLimitsOf(engine).all)) ?? true;
  const account = accountOf(engine, payer);
  if (account !== undefined) engine.clearBalances(account);
  return isShared;
}
