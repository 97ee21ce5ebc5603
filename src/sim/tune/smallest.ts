import { sumOf } from '../../util/sum.js';
import type { Goal } from './goals.js';
import { type Space, significant, steer } from './search.js';
import type { Judge, Weights } from './trials.js';

const ROUND_NUMBERS = Array.from({ length: 18 }, (_, decade) =>
  [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].map((digits) => Number(`${digits}e${decade - 9}`)),
).flat();
/** How finely the straight way back to the present weights is divided. */
const STATIONS = 16;
const PASSES = 3;

type Accepts = (weights: Weights) => Promise<boolean>;

function isRound(weight: number): boolean {
  return ROUND_NUMBERS.includes(weight);
}

/** By bisection, the first candidate from which on they are accepted; undefined if it meets none that is. */
async function firstAccepted(candidates: Weights[], accepts: Accepts): Promise<Weights | undefined> {
  let [low, high] = [0, candidates.length];
  while (low < high) {
    const middle = (low + high - 1) >> 1;
    if (await accepts(candidates[middle] as Weights)) high = middle;
    else low = middle + 1;
  }
  return candidates[high];
}

/**
 * The same ratios, scaled so that one class has its present weight and the rest move least. Where that is a tie,
 * a class without a goal stays, or else the one that lets the others rise, to whole numbers.
 */
function anchored(weights: Weights, space: Space, goals: readonly Goal[]): Weights {
  const shifts = space.shiftsOf(weights);
  const anchors = shifts.map((shift, index) => ({
    shift,
    distance: significant(
      sumOf(shifts, (other) => Math.abs(other - shift)),
      6,
    ),
    hasGoal: Number(goals.some((goal) => goal.class === space.classes[index])),
  }));
  anchors.sort((a, b) => a.distance - b.distance || a.hasGoal - b.hasGoal || a.shift - b.shift);
  return space.at(shifts.map((shift) => shift - (anchors[0]?.shift ?? 0)));
}

/** The round numbers on the way from `present`, as far as the first that is not short of `weight`. */
function roundNumbersTo(weight: number, present: number): number[] {
  const sign = Math.sign(weight - present);
  const onward = ROUND_NUMBERS.filter((round) => Math.sign(round - present) === sign);
  onward.sort((a, b) => sign * (a - b));
  return onward.slice(0, onward.findIndex((round) => sign * (round - weight) >= 0) + 1);
}

/** Puts one class back to its present weight, or else to the roundest number near it that will do. */
async function settle(weights: Weights, name: string, present: number, accepts: Accepts): Promise<Weights> {
  const weight = weights[name] as number;
  const set = (value: number): Weights => ({ ...weights, [name]: value });
  if (weight === present || (await accepts(set(present)))) return set(present);
  const round = await firstAccepted(roundNumbersTo(weight, present).map(set), accepts);
  if (round) return round;
  const unit = 10 ** (Math.floor(Math.log10(weight)) - 1);
  for (const rounded of [Math.floor(weight / unit), Math.ceil(weight / unit)]) {
    const candidate = set(significant(rounded * unit, 2));
    if (await accepts(candidate)) return candidate;
  }
  return weights;
}

/** From accepted weights to accepted ones that are nearer to the present ones, and rounder. */
export async function tidy(
  found: Weights,
  space: Space,
  goals: readonly Goal[],
  accepts: Accepts,
): Promise<Weights> {
  if (await accepts(space.present)) return space.present;
  const shifts = space.shiftsOf(found);
  const way = Array.from({ length: STATIONS }, (_, station) =>
    space.at(shifts.map((shift) => (shift * (station + 1)) / STATIONS)),
  );
  const scaled = way.map((weights) => anchored(weights, space, goals));
  return settleAll((await firstAccepted(scaled, accepts)) ?? found, space, accepts);
}

/** Moves each changed weight back toward its present value. No other weight changes. */
async function settleAll(found: Weights, space: Space, accepts: Accepts): Promise<Weights> {
  let weights = found;
  // One class's return may make room for another's.
  for (let pass = 0; pass < PASSES; pass++) {
    for (const name of space.classes)
      weights = await settle(weights, name, space.present[name] as number, accepts);
  }
  return weights;
}

/** Each set of classes costs a search, so sets of two or more are tried only while there are this few of a size. */
const MOST_SETS = 15;

interface Change {
  weights: Weights;
  /** How many weights differ from the present ones, and how many of those are not round numbers. */
  changed: number;
  unround: number;
  /** The sum of the logarithms of the factors by which they differ: to halve is as far as to double. */
  distance: number;
}

function changeTo(weights: Weights, space: Space): Change {
  const changed = space.classes.filter((name) => weights[name] !== space.present[name]);
  return {
    weights,
    changed: changed.length,
    unround: changed.filter((name) => !isRound(weights[name] as number)).length,
    distance: significant(sumOf(space.shiftsOf(weights), Math.abs), 6),
  };
}

function isSmaller(a: Change, b: Change): boolean {
  return (a.changed - b.changed || a.unround - b.unround || a.distance - b.distance) < 0;
}

/** Every way to choose `size` of the names. */
function setsOf(names: readonly string[], size: number): string[][] {
  if (size === 0) return [[]];
  return names.flatMap((name, index) =>
    setsOf(names.slice(index + 1), size - 1).map((rest) => [name, ...rest]),
  );
}

/**
 * From weights that meet every goal, to the smallest change that does. It tries to meet the goals by changing
 * each class's weight alone, then each pair, and so on, until it has tried as many as the best answer changes.
 */
export async function smallestChange(
  found: Weights,
  judge: Judge,
  space: Space,
  goals: readonly Goal[],
): Promise<Weights> {
  const meets = async (weights: Weights): Promise<boolean> => (await judge(weights)).shortfall === 0;
  let best = changeTo(await tidy(found, space, goals, meets), space);
  // Two classes have only one ratio, which `tidy` has already brought as near as it can.
  if (space.classes.length <= 2) return best.weights;
  for (let size = 1; size <= best.changed && size < space.classes.length; size++) {
    const sets = setsOf(space.classes, size);
    if (size > 1 && sets.length > MOST_SETS) break;
    for (const moving of sets) {
      // As many weights as the best answer's can only beat its round numbers by moving less.
      const near =
        size === best.changed && best.unround === 0 ? space.within(Math.exp(best.distance)) : space;
      const trial = await steer(judge, near, space.present, moving);
      if (trial.shortfall > 0) continue;
      const change = changeTo(await settleAll(trial.weights, space, meets), space);
      if (isSmaller(change, best)) best = change;
    }
  }
  return best.weights;
}
