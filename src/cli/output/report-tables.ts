import { printable } from '../../policy/problems.js';
import {
  assumedShares,
  assumptionLines,
  backendLine,
  figuresFor,
  type Report,
  type ReportRow,
} from '../../sim/results.js';
import { servedShare } from '../../sim/tally.js';
import { type Cell, type Column, formatCount, formatPercent, formatTable, type Paint } from './table.js';

/** The part of a row's requests that was served, coloured by how well that went. */
export function servedCell(row: ReportRow): Cell {
  if (row.sent === 0) return '-';
  const share = servedShare(row);
  return { text: formatPercent(share), style: share >= 0.99 ? 'green' : share >= 0.5 ? 'yellow' : 'red' };
}

/** One line for each of `rows`. With `terms` they are classes, and those that nobody used are left out. */
export function rowTable(
  title: string,
  rows: Record<string, ReportRow>,
  paint: Paint,
  terms?: Pick<Report, 'weights' | 'priorities' | 'assumptions' | 'lacking'>,
): string {
  const { weights, priorities = {} } = terms ?? {};
  const legend = assumptionLines(terms ?? {});
  const hasAssumed = Object.values(rows).some(({ assumed }) => assumed);
  const isRanked = Object.values(priorities).some((priority) => priority !== 0);
  const figures = figuresFor(Object.values(rows));
  const titles = [
    ...(isRanked ? ['priority'] : []),
    ...(weights ? ['weight'] : []),
    'sent',
    'served',
    ...figures.map(([name]) => name),
  ];
  const columns: Column[] = [{ title, align: 'left' }, ...titles.map((name) => ({ title: name }))];
  if (hasAssumed) columns.push({ title: 'assumed', align: 'left' });
  const lines = Object.entries(rows)
    .filter(([, { sent }]) => sent > 0 || !weights)
    .map(([name, row]): Cell[] => [
      name,
      ...(isRanked ? [`${priorities[name]}`] : []),
      ...(weights ? [`${weights[name]}`] : []),
      formatCount(row.sent),
      servedCell(row),
      ...figures.map(([, format]) => format(row)),
      ...(hasAssumed ? [{ text: assumedShares(row), style: 'yellow' as const }] : []),
    ]);
  return [formatTable(columns, lines, paint), ...legend.map((line) => paint('yellow', printable(line)))].join(
    '\n',
  );
}

/** How busy the backend was, and why requests were refused. */
export function summaryOf(report: Report): string {
  const causes = Object.entries(report.refusals).map(([cause, count]) => `${formatCount(count)} ${cause}`);
  return printable(
    `${backendLine(report)} ${causes.length > 0 ? `Refused: ${causes.join(', ')}.` : 'Nothing was refused.'}`,
  );
}

/** A report as `--json` prints it. */
export function jsonOf({ timeline: _, ...report }: Report): Omit<Report, 'timeline'> {
  return report;
}
