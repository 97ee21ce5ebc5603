// A user's policy and scenario, made to mean over real HTTP what they mean to `fairlane simulate`.
import { basename } from 'node:path';
import { loadPolicy } from '../../dist/config/policy-file.js';
import { Incoming } from '../../dist/http/incoming.js';
import { Rules } from '../../dist/http/rules.js';
import { parsePolicy } from '../../dist/policy/parse.js';
import { PolicyError } from '../../dist/policy/problems.js';
import type { Policy } from '../../dist/policy/schema.js';
import type { Front } from '../../dist/sim/live/front.js';
import { KEY_HEADER } from '../../dist/sim/live/load.js';
import { startThread } from '../../dist/sim/live/thread.js';
import type { Rig } from '../../dist/sim/live/trial.js';
import type { Population } from '../../dist/sim/scenario.js';
import type { Tenant, Workload } from '../workloads.js';
import { groupOf, loadLiveScenario, POPULATION_HEADER, TIMEOUT_MS } from './live-scenario.js';

/** The policy in `file`, on a free port, with no admin port, and taking each client's key from the generator. */
export function ownPolicy(file: string): Policy {
  const { admin: _, ...policy } = loadPolicy(file);
  if (policy.store !== undefined) {
    const message =
      'the benchmark does not spend balances in your Redis; run it on a copy of the policy without this';
    throw new PolicyError([{ place: file, path: ['store'], message }]);
  }
  const { listen, client } = parsePolicy({
    listen: '127.0.0.1:0',
    client: { key: [`header:${KEY_HEADER}`] },
  });
  const { key } = client;
  const rules = policy.rules.map((rule) => (rule.key ? { ...rule, key } : rule));
  return { ...policy, listen, client: { ...policy.client, key }, rules };
}

export function ownFront(policy: Policy): Front {
  return (upstream) => startThread(new URL('../servers/gateway.js', import.meta.url), { policy, upstream });
}

/** The first rule to give a setting wins, so a population's `class` and `cost` become rules before all others. */
function withPopulationRules(policy: Policy, populations: readonly Population[]): Policy {
  const { rules } = parsePolicy({
    classes: Object.fromEntries(Object.keys(policy.classes).map((name) => [name, {}])),
    rules: populations
      .filter((population) => population.class !== undefined || population.cost !== undefined)
      .map((population) => ({
        match: { header: { [POPULATION_HEADER]: population.name } },
        class: population.class,
        cost: population.cost,
      })),
  });
  return { ...policy, rules: [...rules, ...policy.rules] };
}

/** It is owed the weight of the class that its first client gets, once that is no newcomer. */
function tenantOf(population: Population, policy: Policy, rules: Rules): Tenant & { place: string } {
  const group = groupOf(population);
  const { name, count, rotate, method, path } = group;
  const headers = { ...group.headers, [POPULATION_HEADER]: name };
  const key = count === 1 && !rotate ? name : `${name}-1`;
  const verdict = rules.apply(new Incoming(method, path, headers, '127.0.0.1', key), {
    isNew: () => rotate === true,
    isRegular: () => rotate === false,
  });
  const { weight = 1, weightPer = policy.weightPer, priority = 0 } = policy.classes[verdict.class] ?? {};
  const sharesWeightOf = weightPer === 'class' ? verdict.class : undefined;
  return {
    ...group,
    headers,
    weight,
    sharesWeightOf,
    place: JSON.stringify([priority, verdict.group]),
  };
}

/** The scenario in `file`, and the policy to run it under. */
export function ownScenario(file: string, given: Policy): { policy: Policy; rig: Rig; workload: Workload } {
  const { backend, clients, duration, warmUp, seed } = loadLiveScenario(file, given);
  const policy = withPopulationRules(given, clients);
  const rules = new Rules(policy);
  const populations = clients.map((population) => tenantOf(population, policy, rules));
  rules.close();
  if (new Set(populations.map(({ place }) => place)).size > 1) {
    const message =
      "the policy puts these clients at different priorities or in different groups, and the benchmark's ideal shares go by weight alone; `fairlane simulate` can run this";
    throw new PolicyError([{ place: file, path: ['clients'], message }]);
  }
  return {
    policy,
    rig: { backend, seed, timeoutMs: TIMEOUT_MS },
    workload: {
      name: basename(file),
      backend,
      groups: populations,
      warmUpMs: warmUp,
      measureMs: duration - warmUp,
    },
  };
}
