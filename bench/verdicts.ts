import { type Cell, formatTable, type Paint } from '../dist/cli/output/table.js';
import type { PartResult } from './part.js';

export interface Check {
  target: string;
  measured: string;
  met: boolean;
}

export interface Verdict extends Check {
  scenario: string;
}

/** Several checks as one, which is met if each is. */
export function allOf(checks: Check[]): Check {
  return {
    target: checks.map(({ target }) => target).join(', '),
    measured: checks.map(({ measured }) => measured).join(', '),
    met: checks.every(({ met }) => met),
  };
}

export function verdictTable(verdicts: Verdict[], paint: Paint): string {
  const rows = verdicts.map(({ scenario, target, measured, met }): Cell[] => [
    scenario,
    target,
    measured,
    met ? { text: 'met', style: 'green' } : { text: 'MISSED', style: 'red' },
  ]);
  const titles = ['scenario', 'target for fairlane', 'measured', 'result'];
  return formatTable(
    titles.map((title) => ({ title, align: title === 'measured' ? 'right' : 'left' })),
    rows,
    paint,
  );
}

/** The result of a part that has nothing to show but its targets. */
export function resultOf(targets: Verdict[]): PartResult {
  return {
    met: targets.every(({ met }) => met),
    json: { targets },
    text: (paint) => verdictTable(targets, paint),
  };
}
