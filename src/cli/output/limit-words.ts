import type { Limit } from '../../limits/limit.js';
import { formatDuration } from '../../policy/units.js';

export interface DescribedLimit extends Limit {
  description: string;
}

function figure(amount: number): string {
  return amount.toLocaleString('en-US', { maximumSignificantDigits: 15 });
}

/** Says what a limit lets one client or group do. The same rate means something else under each algorithm. */
function describe(limit: Limit): string {
  const window = formatDuration(limit.windowMs);
  const unit = { cost: '', requests: ' requests', bytes: ' bytes' }[limit.count];
  const [amount, burst] = [figure(limit.amount), `${figure(limit.burst)}${unit}`];
  const allowance = {
    'token-bucket': `lets ${burst} through at once, and ${amount} more within each ${window}`,
    'sliding-log': `lets at most ${burst} through in any ${window}`,
    'sliding-counter': `lets about ${burst} through in any ${window}, estimated from two fixed windows`,
    'fixed-window': `lets ${burst} through in each fixed window of ${window}, so up to twice that around its edge`,
  }[limit.algorithm];
  const clauses = [
    limit.amount === 0 ? 'refuses everything' : allowance,
    limit.per === 'group' && 'per group: all the clients of an outermost group share it',
    limit.count === 'bytes' && 'responses are charged afterwards',
    limit.refund.length > 0 && `a ${limit.refund.join(' or ')} is refunded`,
    limit.status !== 429 && `refuses with ${limit.status}`,
    limit.dryRun && 'dry run: it only counts',
  ];
  return clauses.filter(Boolean).join('; ');
}

export function described(limit: Limit): DescribedLimit {
  return { ...limit, description: describe(limit) };
}
