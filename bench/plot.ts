import { formatMs } from '../dist/cli/output/table.js';
import { escapeHtml } from '../dist/http/html.js';
import { printable } from '../dist/policy/problems.js';
import type { Run } from './fairness.js';
import { type Figures, formatJain } from './figures.js';
import { FRONTS, type FrontName, OURS } from './fronts.js';
import type { WorkloadName } from './workloads.js';

const [MARGIN, LABELS, COLUMN, BAR, ROW, HEAD] = [20, 138, 98, 88, 25, 76];
const LEAST_WIDTH = 640;

/** It paints its own ground, so it can be read even where the page's theme is not the system's. */
const STYLE = `
svg { --ground: #fff; --ink: #1f2328; --faint: #59636e; --track: #f0f2f5; --peer: #c3cad3; --ours: #7cc0ff }
@media (prefers-color-scheme: dark) {
  svg { --ground: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --track: #1a2029; --peer: #454e5a; --ours: #1a62cc }
}
text { font: 12px -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--ink) }
.title { font-size: 15px } .title, .strong { font-weight: 600 } .faint { fill: var(--faint) }
.small { font-size: 10.5px } .end { text-anchor: end }
.ground { fill: var(--ground) } .track { fill: var(--track) } .peer { fill: var(--peer) } .ours { fill: var(--ours) }`;

const ABOUT: Record<string, string> = {
  alone: 'no noise',
  flood: 'one loud client',
  crowd: '30 loud clients',
  heavy: '100 ms requests',
  slow: '2 s requests',
  rotate: 'ever new keys',
  greedy: 'both want more',
  weights: 'plans at 4:2:1',
  pool: '1,000 keys return',
  'slow-crowd': '30 slow clients',
  reports: 'slow one-offs',
  'small-site': '2,000 addresses',
} satisfies Record<WorkloadName, string>;

interface Panel {
  title: string;
  about: string;
  /** The bar's length from 0 to 1, and the words at its start and end. */
  cell(figures: Figures): [length: number, start: string, end: string];
}

const PANELS: Panel[] = [
  {
    title: 'What the victim gets',
    about:
      'Of its fair share of an overloaded backend, and its p99 latency. Over 100% is taken from another client.',
    cell: ({ ofDue, p99 }) => [ofDue, `${Math.round(ofDue * 100)}%`, formatMs(p99)],
  },
  {
    title: 'How fair it is to all',
    about: "Jain's index against weighted max-min shares of the backend's time. 1 is ideal.",
    cell: ({ jain }) => [jain ?? 0, formatJain(jain), ''],
  },
];

const text = (x: number, y: number, style: string, words: string): string =>
  words && `<text x="${x}" y="${y}" class="${style}">${escapeHtml(printable(words))}</text>`;

const bar = (x: number, y: number, style: string, length: number): string =>
  `<rect x="${x}" y="${y}" width="${(Math.min(length, 1) * BAR).toFixed(1)}" height="20" rx="3" class="${style}"/>`;

/** A self-contained SVG: for each figure a grid of bars, with a row for each front and a column for each scenario. */
export function plotOf(all: readonly Run[]): string {
  const runs = all.filter(({ scenario }) => scenario !== 'alone');
  const scenarios = [...new Set(runs.map(({ scenario }) => scenario))];
  const fronts = [...new Set(runs.map(({ front }) => front))];
  const panelHeight = HEAD + fronts.length * ROW + MARGIN;
  const xOf = (scenario: string): number => MARGIN + LABELS + scenarios.indexOf(scenario) * COLUMN;

  const marks = PANELS.flatMap(({ title, about, cell }, index) => {
    const top = MARGIN + index * panelHeight;
    const yOf = (front: FrontName): number => top + HEAD + fronts.indexOf(front) * ROW;
    return [
      text(MARGIN, top + 12, 'title', title),
      text(MARGIN, top + 30, 'faint', about),
      ...scenarios.flatMap((name) => [
        text(xOf(name), top + 54, 'strong', name),
        text(xOf(name), top + 68, 'faint small', Object.hasOwn(ABOUT, name) ? `${ABOUT[name]}` : ''),
      ]),
      ...fronts.map((front) =>
        text(MARGIN, yOf(front) + 14, OURS.includes(front) ? 'strong' : '', FRONTS[front].title),
      ),
      ...runs.flatMap(({ scenario, front, figures, generator }) => {
        const [x, y, [length, start, end]] = [xOf(scenario), yOf(front), cell(figures)];
        return [
          bar(x, y, 'track', 1),
          bar(x, y, OURS.includes(front) ? 'ours' : 'peer', length),
          text(x + 4, y + 14, '', generator.keptUp ? start : `${start}*`),
          text(x + BAR - 4, y + 14, 'small end', end),
        ];
      }),
    ];
  });

  const note = runs.every(({ generator }) => generator.keptUp) ? '' : '* The load generator fell behind.';
  const width = Math.max(LEAST_WIDTH, 2 * MARGIN + LABELS + (scenarios.length - 1) * COLUMN + BAR);
  const height = MARGIN + PANELS.length * panelHeight + (note ? MARGIN : 0);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    "<title>The victim's share and Jain's index, for each front in each scenario</title>",
    `<style>${STYLE}\n</style>`,
    `<rect width="${width}" height="${height}" rx="8" class="ground"/>`,
    ...marks,
    text(MARGIN, height - MARGIN, 'faint small', note),
    '</svg>\n',
  ]
    .filter(Boolean)
    .join('\n');
}
