import { PolicyError, type Problem, show, suggestion } from '../../policy/problems.js';
import { parseDuration } from '../../policy/units.js';
import type { Report, ReportRow } from '../results.js';

const FIGURES = ['p50', 'p99', 'served', 'share'] as const;
/** A class's name may hold dots and signs, so the goal is taken apart from its end. */
const GOAL = /^(.+)\.(\w+)\s*([<>]=?)\s*([^<>]*)$/;
const PERCENT = /^(\d+(?:\.\d+)?|\.\d+)\s*%$/;

/** The shortfall of a latency goal whose class had nothing served: worse than any wait. */
const NONE_SERVED = 20;
/** The shortfall of `<` or `>` on exactly its bound. */
const HAIR = 1e-6;

/** A fall in the part of a class that is served which is more than chance. */
export const NOTABLE_LOSS = 0.01;

/** A promise to one class, such as `paid.p99<100ms`. */
export interface Goal {
  text: string;
  class: string;
  figure: (typeof FIGURES)[number];
  /** Which side of the bound is good. */
  side: 'below' | 'above';
  inclusive: boolean;
  /** In milliseconds, or from 0 to 1. */
  bound: number;
}

export function isLatency({ figure }: Pick<Goal, 'figure'>): boolean {
  return figure === 'p50' || figure === 'p99';
}

/** The goal, or what is wrong with it. */
function readGoal(text: string, classes: readonly string[]): Goal | string {
  const [, name = '', word, sign = '', amount = ''] = GOAL.exec(text) ?? [];
  if (word === undefined) {
    return "expected a goal such as 'paid.p99<100ms' or 'free.served>90%', in quotes, or the shell takes the < or >";
  }
  if (!classes.includes(name)) {
    return `the policy has no class called ${show(name)}${suggestion(name, classes)} It has ${classes.join(', ')}`;
  }
  const figure = FIGURES.find((known) => known === word);
  if (figure === undefined) return `expected one of ${FIGURES.join(', ')} after the class, got ${show(word)}`;
  const side = sign.startsWith('<') ? 'below' : 'above';
  const goal = { text, class: name, figure, side, inclusive: sign.endsWith('=') } as const;

  if (isLatency(goal)) {
    if (side === 'above') return `${figure} takes an upper bound; write <`;
    const bound = parseDuration(amount);
    if (!bound || bound === Infinity)
      return `expected a duration above 0 with its unit, such as 100ms or 2s, got ${show(amount)}`;
    return { ...goal, bound };
  }
  // Shifting the point in the text keeps 99.9% equal to 999 of 1,000, which dividing by 100 would not.
  const bound = Number(`${PERCENT.exec(amount)?.[1]}e-2`);
  if (!(bound <= 1)) return `expected a percentage from 0% to 100%, with its sign, got ${show(amount)}`;
  if (!goal.inclusive && bound === (side === 'above' ? 1 : 0))
    return `nothing is ${side} ${amount}; write ${sign}=`;
  return { ...goal, bound };
}

/** Throws a PolicyError with every goal that is wrong. */
export function parseGoals(texts: readonly string[], classes: readonly string[]): Goal[] {
  const goals: Goal[] = [];
  const problems: Problem[] = [];
  for (const text of texts) {
    const goal = readGoal(text.trim(), classes);
    if (typeof goal === 'string') problems.push(goalProblem(text, goal));
    else goals.push(goal);
  }
  if (problems.length > 0) throw new PolicyError(problems);
  return goals;
}

export function goalProblem(text: string, message: string): Problem {
  return { path: [], place: `goal ${show(text)}`, message };
}

/** How many of a row's requests no rule denied. A denial is what the policy asks for, so goals leave it out. */
export function allowedOf({ sent, refusals }: ReportRow): number {
  return sent - (refusals.denied ?? 0);
}

/** The part of the allowed requests that was served. */
export function servedOfAllowed(row: ReportRow): number {
  return row.served / (allowedOf(row) || 1);
}

/**
 * A starved class has a short queue, so the few that it serves are served quickly. That is no way to meet a latency
 * goal: a class that has one, and no `served` goal, is to be served about as well as it is at present.
 */
export function impliedGoals(goals: readonly Goal[], present: Report): Goal[] {
  return Object.entries(present.classes).flatMap(([name, row]): Goal[] => {
    const own = goals.filter((goal) => goal.class === name);
    if (!own.some(isLatency) || own.some(({ figure }) => figure === 'served')) return [];
    const bound = servedOfAllowed(row) - NOTABLE_LOSS;
    return [{ text: `${name}.served`, class: name, figure: 'served', side: 'above', inclusive: true, bound }];
  });
}

/** The figure that the goal is about. A latency is null if nothing was served. */
export function figureOf(goal: Goal, { classes }: Report): number | null {
  const row = classes[goal.class] as ReportRow;
  return goal.figure === 'served' ? servedOfAllowed(row) : row[goal.figure];
}

/** 0 if the goal is met. Otherwise how far off it is, in proportion, so that times and parts can be added. */
export function shortfallOf(goal: Goal, report: Report): number {
  const { side, bound, inclusive } = goal;
  const value = figureOf(goal, report);
  if (value === null) return NONE_SERVED;
  if (value === bound) return inclusive ? 0 : HAIR;
  if (value < bound === (side === 'below')) return 0;
  return isLatency(goal) ? Math.log(value / bound) : Math.abs(value - bound) / Math.max(value, bound);
}

export function isMet(goal: Goal, report: Report): boolean {
  return shortfallOf(goal, report) === 0;
}

/** Which way its class's weight should go when the goal is missed. */
export function pullOf(goal: Goal): 1 | -1 {
  return isLatency(goal) || goal.side === 'above' ? 1 : -1;
}
