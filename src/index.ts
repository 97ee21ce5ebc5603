export type { Permit, TaskContext } from './core/api/claims.js';
export { ManualClock } from './core/api/manual-clock.js';
export {
  createScheduler,
  type Scheduler,
  type SchedulerOptions,
  type SchedulerRequest,
} from './core/api/scheduler.js';
export type { ClassStats, Stats } from './core/api/stats.js';
export type { Store } from './core/api/store.js';
export type { Outcome, Settlement } from './core/capacity/state.js';
export { type LimitStatus, RefusedError, type SchedulerReason as RefusalReason } from './limits/refusal.js';
export { PolicyError } from './policy/problems.js';
export type { PolicyInput as Policy } from './policy/schema.js';
export type { Clock } from './util/clock.js';
