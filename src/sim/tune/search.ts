import { sum, sumOf } from '../../util/sum.js';
import { type Goal, pullOf } from './goals.js';
import type { Judge, Trial, Weights } from './trials.js';

/** No weight goes further from its present value than this factor: by then it is a strict priority. */
const REACH = 10_000;
const LIGHTEST = 1e-9;
const HEAVIEST = 1e9;

/** For each class in play, the logarithm of its weight over its present one. */
export type Shifts = readonly number[];

export function significant(value: number, digits: number): number {
  return Number(value.toPrecision(digits));
}

/** The weights that a search may try. Only ratios matter, so it moves in logarithms. */
export class Space {
  constructor(
    readonly present: Weights,
    /** The classes that have traffic. Nothing can be learned of the others, so they keep their weights. */
    readonly classes: readonly string[],
    private readonly reach = REACH,
  ) {}

  /** The part of this space in which no weight is further from its present value than `factor`. */
  within(factor: number): Space {
    return new Space(this.present, this.classes, Math.min(factor, this.reach));
  }

  shiftsOf(weights: Weights): Shifts {
    return this.classes.map((name) => Math.log((weights[name] as number) / (this.present[name] as number)));
  }

  at(shifts: Shifts): Weights {
    const moved = this.classes.map((name, index) => {
      const present = this.present[name] as number;
      const factor = Math.min(Math.max(Math.exp(shifts[index] as number), 1 / this.reach), this.reach);
      const weight = Math.min(Math.max(significant(present * factor, 3), LIGHTEST), HEAVIEST);
      return [name, factor === 1 ? present : weight];
    });
    return { ...this.present, ...Object.fromEntries(moved) };
  }

  moved(weights: Weights, direction: Shifts, step: number): Weights {
    return this.at(this.shiftsOf(weights).map((shift, index) => shift + step * (direction[index] as number)));
  }
}

const FIRST_STEP = Math.log(2);
const FINEST_STEP = Math.log(1.01);
/** The steps of `probe`, as factors. The long ones cross flats, such as a p99 that sits at `maxWait`. */
const PROBES = [32, 4, 2, 1.4, 1.15, 1.05];
const MOST_MOVES = 40;
/** Steps that double cross the whole space in four moves, so after this many without a gain some weights alone will not do. */
const PATIENCE = 6;
/** A smaller gain than this part of the shortfall is taken for chance. */
export const LEAST_GAIN = 0.01;

/** What the missed goals ask of each class, less what they ask of all alike, which would change no ratio. */
function directionOf({ missed }: Trial, { classes }: Space, moving: readonly string[]): Shifts {
  const pulls = classes.map((name) =>
    Math.sign(sumOf(missed, (goal) => (goal.class === name ? pullOf(goal) : 0))),
  );
  const mean = sum(pulls) / pulls.length;
  return classes.map((name, index) => (moving.includes(name) ? (pulls[index] as number) - mean : 0));
}

/**
 * Gives more weight to the classes that miss a goal, in steps that grow while the way stays the same and halve
 * when it turns. It goes by which goals are missed and not by how far, so flats do not stop it, and between two
 * classes it is a bisection. Only the weights of `moving` change. Returns the best trial that it saw.
 */
export async function steer(
  judge: Judge,
  space: Space,
  from: Weights,
  moving = space.classes,
): Promise<Trial> {
  let trial = await judge(from);
  let best = trial;
  let step = FIRST_STEP;
  let last: Shifts = [];
  let turnedAt = -Infinity;
  // Most of a search's runs go into sets of classes that cannot meet the goals, so those are given up early.
  let moves = moving.length < space.classes.length ? PATIENCE : MOST_MOVES;
  for (let move = 0; move < moves && trial.shortfall > 0 && step >= FINEST_STEP; move++) {
    const direction = directionOf(trial, space, moving);
    if (direction.every((pull) => pull === 0)) break;
    const agreement = sum(last.map((pull, index) => pull * (direction[index] as number)));
    if (agreement < 0) turnedAt = move;
    // For two moves after a turn the answer is still bracketed, so the step goes on shrinking.
    if (move - turnedAt < 2) step /= 2;
    else if (agreement > 0) step *= 2;
    last = direction;
    trial = await judge(space.moved(trial.weights, direction, step));
    if (trial.shortfall < best.shortfall * (1 - LEAST_GAIN))
      moves = Math.min(Math.max(moves, move + 1 + PATIENCE), MOST_MOVES);
    if (trial.shortfall < best.shortfall) best = trial;
  }
  return best;
}

/** Moves one weight at a time for as long as the shortfall falls. It assumes nothing of what a weight does. */
async function probe(judge: Judge, space: Space, from: Trial): Promise<Trial> {
  let best = from;
  // Of two classes, to lower one is to raise the other.
  const signs = space.classes.length > 2 ? [1, -1] : [1];
  const directions = space.classes.flatMap((moving) =>
    signs.map((sign) => space.classes.map((name) => (name === moving ? sign : 0))),
  );
  for (const factor of PROBES) {
    for (const direction of directions) {
      while (best.shortfall > 0) {
        const trial = await judge(space.moved(best.weights, direction, Math.log(factor)));
        if (trial.shortfall > best.shortfall * (1 - LEAST_GAIN)) break;
        best = trial;
      }
    }
  }
  return best;
}

/** A judge by whom `goal` steers nothing. It still counts in the shortfall. */
function heedless(judge: Judge, goal: Goal): Judge {
  return async (weights) => {
    const trial = await judge(weights);
    return { ...trial, missed: trial.missed.filter((other) => other !== goal) };
  };
}

/** Weights that meet every goal, or else the closest that were found. */
export async function search(judge: Judge, space: Space, from: Weights): Promise<Trial> {
  if (space.classes.length < 2) return judge(from);
  let best = await steer(judge, space, from);
  // A goal that is out of reach drags its class up at the cost of goals that are not, so each is let go in turn.
  for (const goal of best.missed) {
    const trial = await steer(heedless(judge, goal), space, from);
    if (trial.shortfall < best.shortfall) best = await judge(trial.weights);
    if (best.shortfall === 0) break;
  }
  return probe(judge, space, best);
}
