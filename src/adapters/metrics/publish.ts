// The two ways out for metrics: a prom-client registry, and Prometheus's text format.

import { setImmediate } from 'node:timers/promises';
import type { Metric, Registry } from 'prom-client';
import { badArgument } from '../../core/api/arguments.js';
import type { Reading, Sample } from './readings.js';

export type AnyRegistry = Pick<Registry, 'registerMetric'>;

/** Thousands of classes make hundreds of thousands of samples, so requests are let through after each so many. */
const SLICE = 1000;

async function* slicesOf({ read }: Reading): AsyncGenerator<Sample[]> {
  let slice: Sample[] = [];
  for (const sample of read()) {
    if (slice.push(sample) < SLICE) continue;
    yield slice;
    slice = [];
    await setImmediate();
  }
  yield slice;
}

export const TEXT_FORMAT = 'text/plain; version=0.0.4; charset=utf-8';

const quoted = (label: string | number): string =>
  `"${`${label}`.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;

function lineOf(name: string, { value, labels, suffix = '' }: Sample): string {
  const pairs = Object.entries(labels).map(([key, label]) => `${key}=${quoted(label)}`);
  return `${name}${suffix}${pairs.length > 0 ? `{${pairs}}` : ''} ${value === Infinity ? '+Inf' : value}\n`;
}

/** A registry would format them all without a pause. */
export async function textOf(readings: readonly Reading[]): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for (const reading of readings) {
    const name = `fairlane_${reading.name}`;
    chunks.push(Buffer.from(`# HELP ${name} ${reading.help}\n# TYPE ${name} ${reading.type}\n`));
    for await (const slice of slicesOf(reading))
      chunks.push(Buffer.from(slice.map((sample) => lineOf(name, sample)).join('')));
  }
  return Buffer.concat(chunks);
}

/** How a cluster's workers' values are joined, where that is not by adding them. */
const AGGREGATORS: Record<string, string> = {
  weight: 'first',
  priority: 'first',
  challenge_difficulty: 'max',
  store_up: 'min',
  store_gateways: 'max',
  store_gateways_missing: 'max',
  store_evictions_total: 'max',
};

/** prom-client's own classes validate labels on every update, and its histogram cannot be set in bulk. */
export function publish(readings: readonly Reading[], registry: AnyRegistry): void {
  if (typeof registry?.registerMetric !== 'function')
    throw badArgument('registry', 'a prom-client Registry', registry);
  for (const reading of readings) {
    const { name, type, help } = reading;
    const metric = {
      name: `fairlane_${name}`,
      type,
      help,
      aggregator: AGGREGATORS[name] ?? 'sum',
      reset: (): void => {},
      // An OpenMetrics registry renames a counter in place.
      get: async (): Promise<object> => {
        const values: object[] = [];
        for await (const slice of slicesOf(reading))
          for (const { value, labels, suffix } of slice)
            values.push({ value, labels, metricName: suffix && metric.name + suffix });
        return { name: metric.name, type, help, aggregator: metric.aggregator, values };
      },
    };
    registry.registerMetric(metric as unknown as Metric);
  }
}
