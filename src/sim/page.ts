import { escapeHtml } from '../http/html.js';
import { SECOND } from '../policy/units.js';
import { sumOf } from '../util/sum.js';
import { grid, groupTable, rowTable } from './page-tables.js';
import { colourKey, type Line, plot } from './plot.js';
import { backendLine, type Report } from './results.js';
import { timeAxisOf } from './time-axis.js';
import { coarsened, type Step } from './timeline.js';

export interface Page {
  title: string;
  notes: string[];
  runs: { name: string; report: Report }[];
  /** A further table, at the end. */
  appendix?: { title: string; head: string[]; rows: string[][] } | undefined;
}

/** Told apart with the common kinds of colour blindness, on light and on dark. */
const COLOURS = ['#2f8ad0', '#e69f00', '#009e73', '#d55e00', '#cc79a7', '#8a8a8a', '#56b4e9', '#a6a000'];
/** A plot has up to `MOST_STEPS` points. With fewer requests than this for each, it has fewer, down to about half `FEWEST_STEPS`. */
const REQUESTS_A_STEP = 100;
const [FEWEST_STEPS, MOST_STEPS] = [30, 120];

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; --faint: #8883; --dim: #777 }
@media (prefers-color-scheme: dark) { :root { --dim: #aaa } }
body { max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid var(--faint) }
.scroll { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid var(--faint) }
thead th { color: var(--dim); font-weight: 400 }
tr > :first-child { text-align: left; padding-left: 0; min-width: 9rem; max-width: 24rem; white-space: normal }
tr > :first-child { position: sticky; left: 0; background: Canvas }
td, th { vertical-align: top } small { font-weight: 400; color: var(--dim) } .reasons { display: block }
.reasons span { display: inline-block }
.legend { display: flex; flex-wrap: wrap; gap: 0 1rem; margin: 0; padding: 0; list-style: none; font-size: .85rem }
.key { display: inline-block; width: .7em; height: .7em; margin-right: .5em; border-radius: 2px }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 1rem 2rem }
figure { margin: 0 } figcaption { font-weight: 600 }
svg text { font-size: 12px; fill: var(--dim) } .grid { stroke: var(--faint) }
@media (max-width: 480px) { svg text { font-size: 16px } th, td { padding-inline: .5rem } }
.line { fill: none; stroke-width: 1.8; stroke-linecap: round; stroke-linejoin: round }
.dashed { stroke-width: 1.2; stroke-dasharray: 3 4 }`;

const onAxis = (n: number): string =>
  n.toLocaleString('en-US', { maximumSignificantDigits: 3, notation: n < 1e4 ? 'standard' : 'compact' });

type Measure = (step: Step, all: Step[], seconds: number) => number | null;

const PLOTS: {
  title: string;
  format(value: number): string;
  stacked?: true;
  solid: Measure;
  dashed?: Measure;
}[] = [
  { title: 'Served a second', format: onAxis, solid: ({ served }, _, seconds) => served / seconds },
  {
    title: 'Share of the service',
    stacked: true,
    format: (share) => `${onAxis(share * 100)}%`,
    solid: ({ service }, all) =>
      all.some((step) => step.service > 0) ? service / sumOf(all, (step) => step.service) : null,
  },
  {
    title: 'Wait in the queue, in ms: mean, and longest (dashed)',
    format: onAxis,
    solid: ({ served, totalWaitMs }) => (served > 0 ? totalWaitMs / served : null),
    dashed: ({ served, longestWaitMs }) => (served > 0 ? longestWaitMs : null),
  },
  {
    title: 'Refused a second, and failed or given up (dashed)',
    format: onAxis,
    solid: ({ refused }, _, seconds) => refused / seconds,
    dashed: ({ failed, gaveUp }, _, seconds) => (failed + gaveUp) / seconds,
  },
];

function colourOf({ classes }: Report, name: string): string {
  const index = Object.keys(classes).indexOf(name);
  // Past the palette, hues a golden angle apart do not repeat.
  return COLOURS[index] ?? `hsl(${(index * 137.5) % 360} 55% 45%)`;
}

function linesOf(report: Report, measure: Measure | undefined, dashed: boolean): Line[] {
  const { stepMs, endMs, classes } = report.timeline;
  if (measure === undefined) return [];
  const used = Object.entries(classes).filter(([, steps]) =>
    steps.some(({ served, refused, failed, gaveUp }) => served + refused + failed + gaveUp > 0),
  );
  return used.map(([name, steps]) => {
    const values = steps.map((step, index) => {
      const lengthMs = Math.min(stepMs, endMs - index * stepMs);
      // The rate over a sliver of a last step would be mostly chance.
      if (index > 0 && lengthMs < stepMs / 2) return null;
      return measure(
        step,
        used.map(([, other]) => other[index] as Step),
        (lengthMs || stepMs) / SECOND,
      );
    });
    return { name, colour: colourOf(report, name), values, dashed };
  });
}

/** A step long enough that a plot shows the trend, and not the chance of a few requests. */
function readableStepMs({ timeline: { endMs }, classes }: Report): number {
  const steps = sumOf(Object.values(classes), ({ sent }) => sent) / REQUESTS_A_STEP;
  return endMs / Math.min(Math.max(steps, FEWEST_STEPS), MOST_STEPS);
}

/** One page that needs nothing else, and has no script. Its runs share their axes, so that they compare at a glance. */
export function renderPage({ title, notes, runs, appendix }: Page): string {
  const stepMs = Math.max(...runs.map(({ report }) => readableStepMs(report)));
  const reports = runs.map(({ report }) => ({ ...report, timeline: coarsened(report.timeline, stepMs) }));
  const figures = PLOTS.map(({ solid, dashed, ...look }) => {
    const lines = reports.map((report) => [
      ...linesOf(report, dashed, true),
      ...linesOf(report, solid, false),
    ]);
    const highest = lines
      .flat()
      .reduce((most, { values }) => Math.max(most, ...values.map((value) => value ?? 0)), 0);
    return reports.map(({ timeline }, run) =>
      plot({
        ...look,
        top: look.stacked ? 1 : highest,
        time: timeAxisOf(timeline),
        step: timeline.stepMs / (timeline.endMs || timeline.stepMs),
        lines: lines[run] as Line[],
      }),
    );
  });
  const sections = runs.map(({ name }, run) => {
    const report = reports[run] as Report;
    const { classes, groups, weights, priorities, timeline } = report;
    const key = (cls: string): string =>
      `${colourKey(cls, colourOf(report, cls))} <small>${priorities[cls] ? `priority ${priorities[cls]}, ` : ''}weight&nbsp;${weights[cls]}</small>`;
    const classTable = rowTable(
      'class',
      Object.entries(classes).map(([cls, row]) => [key(cls), row]),
    );
    return `<h2>${escapeHtml(name)}</h2>
<p>${backendLine(report)}</p>
${classTable}
<p>${timeAxisOf(timeline).description}</p>
<div class="plots">${figures.map((ofRuns) => ofRuns[run]).join('\n')}</div>
${groupTable(groups)}`;
  });
  if (appendix?.rows.length) {
    const rows = appendix.rows.map((row) => row.map(escapeHtml));
    sections.push(`<h2>${escapeHtml(appendix.title)}</h2>`, grid(appendix.head.map(escapeHtml), rows));
  }
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${escapeHtml(title)}</title>
<style>${STYLE}</style>
<h1>${escapeHtml(title)}</h1>
${notes.map((note) => `<p>${escapeHtml(note)}</p>`).join('\n')}
${sections.join('\n')}
`;
}
