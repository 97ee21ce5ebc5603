import { escapeHtml } from '../../http/html.js';
import { roundStep, type TimeAxis } from './time-axis.js';

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [520, 220, 64, 36, 10, 28];

export interface Line {
  name: string;
  colour: string;
  /** One for each step of time; null where there is none. */
  values: (number | null)[];
  dashed?: boolean;
}

export interface Plot {
  title: string;
  time: TimeAxis;
  /** The length of a step, as a part of the time axis. The last step is cut off at the end of the axis. */
  step: number;
  lines: Line[];
  /** Draws the lines as bars on top of each other, for parts of a whole. */
  stacked?: boolean | undefined;
  /** The axis reaches at least this high. */
  top: number;
  format(value: number): string;
}

/** Where in the picture a position on the time axis is. */
const x = (at: number): string => (LEFT + (WIDTH - LEFT - RIGHT) * Math.min(at, 1)).toFixed(1);

type Scale = (value: number) => string;

function linePaths({ lines, step }: Plot, y: Scale): string[] {
  return lines.map(({ name, colour, values, dashed }) => {
    // A piece starts with a line of no length, so that a lone value shows as a dot.
    const points = values.map((value, index) => {
      if (value === null) return '';
      const point = `${x((index + 0.5) * step)} ${y(value)}`;
      return (values[index - 1] ?? null) === null ? `M${point}h0` : `L${point}`;
    });
    return `<path class="line${dashed ? ' dashed' : ''}" stroke="${colour}" d="${points.join('')}"><title>${escapeHtml(name)}</title></path>`;
  });
}

function barPaths({ lines, step }: Plot, y: Scale): string[] {
  const heights: number[] = [];
  return lines.map(({ name, colour, values }) => {
    const bars = values.map((value, index) => {
      if (!value) return '';
      const base = heights[index] ?? 0;
      heights[index] = base + value;
      return `M${x(index * step)} ${y(base)}V${y(base + value)}H${x((index + 1) * step)}V${y(base)}Z`;
    });
    return `<path class="bars" fill="${colour}" d="${bars.join('')}"><title>${escapeHtml(name)}</title></path>`;
  });
}

/** A name after a square of its colour. */
export function colourKey(name: string, colour: string): string {
  return `<span class="key" style="background:${colour}"></span>${escapeHtml(name)}`;
}

/** Values over time, as an SVG figure that needs no script. */
export function plot(given: Plot): string {
  const { title, time, lines, stacked, top, format } = given;
  const valueTick = roundStep((top || 1) / 5);
  const valueTicks = Math.ceil((top || 1) / valueTick - 1e-9);
  const y: Scale = (value) =>
    (HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * value) / (valueTicks * valueTick)).toFixed(1);

  const grid = Array.from({ length: valueTicks + 1 }, (_, index) => index * valueTick).map(
    (value) =>
      `<path class="grid" d="M${x(0)} ${y(value)}H${x(1)}"/><text x="${LEFT - 6}" y="${y(value)}" dy="4" text-anchor="end">${format(value)}</text>`,
  );
  const times = time.ticks.map(
    ({ at, label }) =>
      `<path class="grid" d="M${x(at)} ${TOP}V${HEIGHT - BOTTOM + 4}"/><text class="time" x="${x(at)}" y="${HEIGHT - 6}" text-anchor="middle">${label}</text>`,
  );
  const paths = (stacked ? barPaths : linePaths)(given, y);
  const legend = lines.flatMap(({ name, colour, dashed }) =>
    dashed ? [] : `<li>${colourKey(name, colour)}</li>`,
  );
  return `<figure><figcaption>${escapeHtml(title)}</figcaption>
<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${escapeHtml(title)}">${[...grid, ...times, ...paths].join('')}</svg>
<ul class="legend">${legend.join('')}</ul></figure>`;
}
