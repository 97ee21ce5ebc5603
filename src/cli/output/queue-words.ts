import { reviewInterval } from '../../core/admission/short-queues.js';
import type { ClassSettings } from '../../core/capacity/settings.js';
import { formatDuration } from '../../policy/units.js';

/** A class's queue, as `check` and `explain` report it. Null is unlimited. */
export interface QueueReport {
  depth: number | null;
  maxWaitMs: number | null;
  /** Under `auto`, the least that it will be. */
  targetMs: number | null;
  autoTarget: boolean;
}

export function queueReportOf(settings: ClassSettings): QueueReport {
  const { depth, maxWait, target } = settings;
  const finite = (n: number): number | null => (n === Infinity ? null : n);
  return {
    depth: finite(depth),
    maxWaitMs: finite(maxWait),
    targetMs: finite(target === 'auto' ? Math.round(reviewInterval(settings)) : target),
    autoTarget: target === 'auto',
  };
}

export function queueWords({ depth, maxWaitMs, targetMs, autoTarget }: QueueReport): string {
  if (depth === 0 || maxWaitMs === 0) return 'nothing waits';
  const longest = maxWaitMs === null ? 'without end' : `up to ${formatDuration(maxWaitMs)}`;
  const usual = `${depth ?? 'any number'} per client may wait ${longest}`;
  if (targetMs === null) return `${usual}; never kept short`;
  return `${usual}; ${formatDuration(targetMs)}${autoTarget ? ' (auto)' : ''} in a queue that will not drain`;
}
