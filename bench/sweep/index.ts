import { withProgress } from '../../dist/cli/output/progress.js';
import { formatPercent } from '../../dist/cli/output/table.js';
import { SECOND } from '../../dist/policy/units.js';
import type { Part } from '../part.js';
import { type Verdict, verdictTable } from '../verdicts.js';
import { describeCase, examine, type Finding, randomCase } from './cases.js';

const CASES = 200;
const SHOWN = 8;
/** In points of a client's requests. */
const MOST_LOSS = 1;
/** The part of the cases with a light client in which it is to lose no more than that. */
const LEAST_UNHARMED = 0.97;
/** In points of the backend's time. */
const MOST_GOODPUT_LOSS = 2;

const lossOf = ({ loss }: Finding): number => loss?.points ?? 0;

/** The starter policy against no gateway and the right fixed cap, on random backends and loads in the simulator. */
export const sweep: Part = async ({ seed }) => {
  const seeds = Array.from({ length: CASES }, (_, index) => (seed - 1) * CASES + index + 1);
  const findings = await withProgress(`${CASES} random cases`, 60 * SECOND, async () =>
    seeds.map((one) => examine(randomCase(one))),
  );
  const withLight = findings.filter(({ loss }) => loss !== undefined);
  const harmed = withLight.filter((finding) => lossOf(finding) > MOST_LOSS);
  const unharmed = 1 - harmed.length / withLight.length;
  const wasteful = findings.filter(({ goodputLoss }) => goodputLoss > MOST_GOODPUT_LOSS);
  const roomy = findings.filter(({ refusedWithRoom }) => refusedWithRoom !== undefined);
  const refusing = roomy.filter(({ refusedWithRoom }) => refusedWithRoom !== 0);
  const verdicts: Verdict[] = [
    {
      scenario: `the ${withLight.length} with a light client`,
      target: `${formatPercent(LEAST_UNHARMED)} serve it within ${MOST_LOSS} point of the better of nothing and the fixed cap`,
      measured: formatPercent(unharmed),
      met: unharmed >= LEAST_UNHARMED,
    },
    {
      scenario: `all of cases ${seeds[0]} to ${seeds.at(-1)}`,
      target: `none has a goodput over ${MOST_GOODPUT_LOSS} points below that with nothing in front`,
      measured: `${wasteful.length} do`,
      met: wasteful.length === 0,
    },
    {
      scenario: `the ${roomy.length} that never fill the backend`,
      target: 'none refuses a request',
      measured: `${refusing.length} do`,
      met: refusing.length === 0,
    },
  ];
  const worstOf = (some: Finding[], harm: (finding: Finding) => number): Finding[] =>
    some.toSorted((a, b) => harm(b) - harm(a)).slice(0, SHOWN);
  const worst = [
    ...new Set([
      ...worstOf(refusing, ({ refusedWithRoom }) => refusedWithRoom ?? 0),
      ...worstOf(withLight, lossOf),
      ...worstOf(wasteful, ({ goodputLoss }) => goodputLoss),
    ]),
  ];
  const lines = worst.map(({ case: one, loss, goodputLoss, refusedWithRoom }) => {
    const harms = [
      refusedWithRoom && `${refusedWithRoom} refused`,
      loss && `${loss.name} loses ${loss.points.toFixed(1)} points to ${loss.against}`,
      goodputLoss > MOST_GOODPUT_LOSS && `goodput loses ${goodputLoss.toFixed(1)} points`,
    ];
    return `  case ${one.seed}, ${harms.filter(Boolean).join(', ')}. ${describeCase(one)}`;
  });
  return {
    met: verdicts.every(({ met }) => met),
    json: { targets: verdicts, worst },
    text: (paint) =>
      `${verdictTable(verdicts, paint)}\n\nThe worst, with each load as a part of the capacity:\n${lines.join('\n')}`,
  };
};
