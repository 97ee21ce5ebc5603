import { spawnSync } from 'node:child_process';
import { Registry } from 'prom-client';
import { metrics } from '../../src/adapters/metrics/index.js';
import { ROOT } from './cli.js';
import { program } from './programs.js';

/** The samples of a scrape, by their name and labels as written, less `fairlane_`. */
export function seriesIn(text) {
  const samples = [...text.matchAll(/^fairlane_(.+) (\S+)$/gm)];
  return Object.fromEntries(
    samples.map(([, name, value]) => [name, Number(value.replace('Inf', 'Infinity'))]),
  );
}

/** The counts of `fairlane_requests_total` that are not 0, summed over the classes. */
export function outcomesIn(text) {
  const outcomes = {};
  for (const [name, count] of Object.entries(seriesIn(text))) {
    const outcome = /^requests_total{.*outcome="(.+)"}/.exec(name)?.[1];
    if (outcome && count > 0) outcomes[outcome] = (outcomes[outcome] ?? 0) + count;
  }
  return outcomes;
}

/** A function that gives the text of a scheduler's metrics. */
export function scraperOf(scheduler, registry = new Registry()) {
  metrics(scheduler, registry);
  return () => registry.metrics();
}

export function promtool(context, args, input) {
  const { status, stdout, stderr } = spawnSync(program('promtool', context), args, {
    cwd: ROOT,
    input,
    encoding: 'utf8',
  });
  return { status, output: stdout + stderr };
}
