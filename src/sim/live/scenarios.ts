import type { BackendSize } from '../workers.js';
import type { Group } from './arrivals.js';

/** With requests of `WORK_MS`, it serves 400 a second. */
export const MODEL_BACKEND: BackendSize = { slots: 4, backlog: 16 };
export const WORK_MS = 10;

const victim: Group = { name: 'victim', rate: 100, workMs: WORK_MS };
const noise = (traits: Partial<Group> & { rate: number }): Group => ({
  name: 'noise',
  workMs: WORK_MS,
  ...traits,
});

/** Too many clients to tell apart, which keep coming back. */
export const SWARM = noise({ rate: 400, workMs: 100, rotate: 2000 });

/** The request header that names a client's plan. */
export const PLAN_HEADER = 'x-plan';
export const PLAN_WEIGHTS = { gold: 4, silver: 2, bronze: 1 };

const onPlan = (name: string): Group => ({
  name,
  rate: 500,
  workMs: WORK_MS,
  headers: { [PLAN_HEADER]: name },
});

/** A victim by itself, and beside each kind of noisy tenant; and three plans that each want the whole backend. */
export const SCENARIOS = {
  alone: [victim],
  flood: [victim, noise({ rate: 1600 })],
  crowd: [{ ...victim, count: 20, rate: 5 }, noise({ count: 30, rate: 50 })],
  heavy: [victim, noise({ rate: 60, workMs: 100 })],
  slow: [victim, noise({ rate: 5, workMs: 2000 })],
  rotate: [victim, noise({ rate: 1500, rotate: true })],
  greedy: [{ ...victim, rate: 1000 }, noise({ rate: 500 })],
  weights: Object.keys(PLAN_WEIGHTS).map(onPlan),
} satisfies Record<string, Group[]>;

export type ScenarioName = keyof typeof SCENARIOS;
