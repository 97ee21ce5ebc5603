import type { Engine } from '../../core/engine/engine.js';
import { gates } from '../../http/gate-readings.js';
import { sumOf } from '../../util/sum.js';

/** Counts are since the start. */
export interface ChallengeStats {
  offered: number;
  solved: number;
  failed: number;
  /** That of the network that has it hardest, as a multiple of the easiest puzzle. */
  difficulty: number;
}

/** Null while the challenge is off. */
export function challengeStatsOf(engine: Engine): ChallengeStats | null {
  const challenge = gates.get(engine)?.challenge;
  if (challenge === undefined) return null;
  const { solved, failed, greatestDifficulty: difficulty } = challenge;
  const { all, challengedBefore } = engine.classes;
  const offered = challengedBefore + sumOf(all, ({ counters }) => counters.decisions.challenged);
  return { offered, solved, failed, difficulty };
}
