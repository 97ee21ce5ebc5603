import { withProgress } from '../../dist/cli/output/progress.js';
import { SECOND } from '../../dist/policy/units.js';
import type { Part } from '../part.js';
import { type Verdict, verdictTable } from '../verdicts.js';
import { describeCase, examine, type Finding, randomCase } from './cases.js';

const CASES = 200;
const SHOWN = 5;
/** In points of a client's requests. */
const MOST_LOSS = 1;
/** In points of the backend's time. */
const MOST_GOODPUT_LOSS = 2;

const lossOf = ({ loss }: Finding): number => loss?.points ?? 0;

/** Whether the starter policy ever does worse than no gateway, on random backends and loads in the simulator. */
export const sweep: Part = async ({ seed }) => {
  const seeds = Array.from({ length: CASES }, (_, index) => (seed - 1) * CASES + index + 1);
  const findings = await withProgress(`${CASES} random cases`, 60 * SECOND, async () =>
    seeds.map((one) => examine(randomCase(one))),
  );
  const harmed = findings.filter((finding) => lossOf(finding) > MOST_LOSS);
  const wasteful = findings.filter(({ goodputLoss }) => goodputLoss > MOST_GOODPUT_LOSS);
  const roomy = findings.filter(({ refusedWithRoom }) => refusedWithRoom !== undefined);
  const refusing = roomy.filter(({ refusedWithRoom }) => refusedWithRoom !== 0);
  const verdicts: Verdict[] = [
    {
      scenario: `${CASES} random cases`,
      target: `none serves a client within its share over ${MOST_LOSS} point less than nothing in front`,
      measured: `${harmed.length} do`,
      met: harmed.length === 0,
    },
    {
      scenario: `the same; callers give up in ${findings.filter(({ hasGivenUp }) => hasGivenUp).length}`,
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
  const mostHarmed = findings.toSorted((a, b) => lossOf(b) - lossOf(a)).slice(0, SHOWN);
  const worst = [...new Set([...refusing, ...wasteful, ...mostHarmed])];
  const lines = worst.map(({ case: one, loss, goodputLoss, refusedWithRoom }) => {
    const harms = [
      refusedWithRoom && `${refusedWithRoom} refused`,
      loss && `${loss.name} loses ${loss.points.toFixed(1)} points`,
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
