import uPlot from 'uplot';
import { colourOf, find } from './dom.js';
import type { ClassFigures } from './figures.js';
import { clockTime, duration, percent, rate } from './format.js';
import { CHART_MS, type Point } from './history.js';

const HEIGHT = 150;
const SHORTEST_SPAN_MS = 30_000;
const FONT = '11px Inter, system-ui, sans-serif';

const styleOf = (property: string) => (): string =>
  getComputedStyle(document.body).getPropertyValue(property);

/** One figure of every class, over time. */
class Chart {
  private readonly box: HTMLElement;
  private plot: uPlot | undefined;
  private names = '';

  constructor(
    selector: string,
    private readonly read: (cls: ClassFigures) => number | null,
    private readonly format: (value: number) => string,
    /** The axis reaches at least this far, so that next to nothing looks it. */
    private readonly leastTop: number,
  ) {
    this.box = find(selector);
    new ResizeObserver(() => this.plot?.setSize(this.size)).observe(this.box);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () =>
      this.plot?.redraw(false, true),
    );
  }

  show(names: string[], points: Point[]): void {
    if (this.plot === undefined || this.names !== JSON.stringify(names)) {
      this.names = JSON.stringify(names);
      this.plot?.destroy();
      this.plot = new uPlot(this.optionsFor(names), undefined, this.box);
    }
    const byName = points.map(({ classes }) => new Map(classes.map((cls) => [cls.name, cls])));
    const lineOf = (name: string): (number | null)[] =>
      byName.map((classes) => {
        const cls = classes.get(name);
        // An idle class's line would lie on top of the others' zeros.
        return cls && cls.served + cls.refused + cls.challenged + cls.share > 0 ? this.read(cls) : null;
      });
    this.plot.setData([points.map(({ at }) => at), ...names.map(lineOf)]);
  }

  private get size(): { width: number; height: number } {
    return { width: this.box.clientWidth, height: HEIGHT };
  }

  private optionsFor(names: string[]): uPlot.Options {
    const axis = {
      font: FONT,
      stroke: styleOf('--dim'),
      ticks: { show: false },
      grid: { stroke: styleOf('--line'), width: 1 },
    };
    // Without a pointer on the chart, the legend has no values.
    const value = (_plot: uPlot, n: number | null): string => (n === null ? '' : this.format(n));
    return {
      ...this.size,
      ms: 1,
      padding: [8, 6, 0, 0],
      legend: {
        markers: { stroke: (_plot, series) => `var(${colourOf(series - 1)})` },
      },
      cursor: { y: false, drag: { x: false, y: false }, sync: { key: 'charts' } },
      scales: {
        x: {
          range: (_plot, from, to) => [Math.max(to - CHART_MS, Math.min(from, to - SHORTEST_SPAN_MS)), to],
        },
        y: {
          range: (_plot, _least, most) => [0, Math.max(this.leastTop, most)],
        },
      },
      axes: [
        {
          ...axis,
          size: 24,
          space: 90,
          grid: { show: false },
          values: (_plot, ticks) => ticks.map(clockTime),
        },
        {
          ...axis,
          size: 58,
          space: 28,
          values: (_plot, ticks) => ticks.map((n) => (n === 0 ? '0' : this.format(n))),
        },
      ],
      series: [
        {},
        ...names.map((label, index) => ({
          label,
          value,
          stroke: styleOf(colourOf(index)),
          width: 2,
          points: { show: false },
        })),
      ],
    };
  }
}

const charts = [
  new Chart('#shares', ({ share }) => share, percent, 1),
  new Chart('#waits', ({ waitMs }) => waitMs, duration, 20),
  new Chart('#refusals', ({ refused, wouldRefuse }) => refused + wouldRefuse, rate, 40),
];

export function showCharts(classes: ClassFigures[], points: Point[]): void {
  const names = classes.map(({ name }) => name);
  for (const chart of charts) chart.show(names, points);
}
