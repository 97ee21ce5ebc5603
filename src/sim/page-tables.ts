import { escapeHtml } from '../http/html.js';
import { sumOf } from '../util/sum.js';
import { formatCount, formatPercent } from './figures.js';
import { assumedShares, figuresFor, type ReportRow, totalByCause } from './results.js';
import { servedShare } from './tally.js';

const MOST_GROUPS = 30;

/** A row with its heading, which is HTML. */
type Labelled = [label: string, row: ReportRow];

/** The first cell of a row is its heading. The cells are HTML. */
export function grid(head: string[], rows: string[][]): string {
  const titles = head.map((name) => `<th>${name}</th>`);
  const body = rows.map(
    ([name, ...cells]) => `<tr><th>${name}</th>${cells.map((cell) => `<td>${cell}</td>`).join('')}</tr>`,
  );
  if (rows.length === 0) return '';
  return `<div class="scroll"><table><thead><tr>${titles.join('')}</tr></thead><tbody>${body.join('\n')}</tbody></table></div>`;
}

/** The reasons stand under the row's name, where a narrow screen shows them without scrolling. */
function reasonsOf({ refusals }: ReportRow): string {
  const causes = Object.entries(refusals).map(
    ([cause, count]) => `${formatCount(count)} ${escapeHtml(cause)}`,
  );
  return causes.length > 0
    ? `<small class="reasons">Refused: <span>${causes.join(',</span> <span>')}</span></small>`
    : '';
}

function assumedOf(row: ReportRow): string {
  return row.assumed ? `<small class="reasons">Assumed: ${assumedShares(row)}</small>` : '';
}

export function rowTable(title: string, rows: Labelled[]): string {
  const figures = figuresFor(rows.map(([, row]) => row));
  const head = [title, 'sent', 'served', ...figures.map(([name]) => name)];
  const body = rows.map(([label, row]) => [
    label + reasonsOf(row) + assumedOf(row),
    formatCount(row.sent),
    row.sent > 0 ? formatPercent(servedShare(row)) : '-',
    ...figures.map(([, format]) => format(row)),
  ]);
  return grid(head, body);
}

/** Percentiles cannot be added up, so the total has none. */
function totalOf(rows: ReportRow[]): ReportRow {
  const total = (figure: Exclude<keyof ReportRow, 'refusals' | 'assumed'>): number =>
    sumOf(rows, (row) => row[figure] ?? 0);
  return {
    sent: total('sent'),
    served: total('served'),
    refused: total('refused'),
    failed: total('failed'),
    gaveUp: total('gaveUp'),
    share: total('share'),
    ...(rows[0]?.challenged !== undefined && { challenged: total('challenged'), solved: total('solved') }),
    p50: null,
    p99: null,
    refusedP50: null,
    refusals: totalByCause(rows.flatMap(({ refusals }) => Object.entries(refusals))),
  };
}

const lostShare = ({ sent, served }: ReportRow): number => (sent - served) / (sent || 1);

/** A row for each entry of a scenario's `clients`. Of too many, the worst served are shown and the rest added up. */
export function groupTable(groups: Record<string, ReportRow>): string {
  const rows = Object.entries(groups).map(([name, row]): Labelled => [escapeHtml(name), row]);
  if (rows.length <= MOST_GROUPS) return rowTable('clients', rows);
  rows.sort(([, a], [, b]) => lostShare(b) - lostShare(a) || (b.p99 ?? 0) - (a.p99 ?? 0));
  const rest = rows.splice(MOST_GROUPS).map(([, row]) => row);
  return `<p>These are the ${MOST_GROUPS} of ${formatCount(MOST_GROUPS + rest.length)} groups of clients that were served worst. The last row adds up the rest, and <code>--json</code> lists them all.</p>
${rowTable('clients', [...rows, [`<i>${formatCount(rest.length)} more</i>`, totalOf(rest)]])}`;
}
