import type { Policy } from '../../policy/schema.js';

// Output leaves out what a policy does not use.

export function givesGroups({ client, rules }: Policy): boolean {
  return [client, ...rules].some(({ group = [] }) => group.length > 0);
}

export function hasPriorities({ classes }: Policy): boolean {
  return Object.values(classes).some((own) => (own?.priority ?? 0) !== 0);
}
