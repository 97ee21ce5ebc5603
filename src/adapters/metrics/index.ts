/// <reference types="node" preserve="true" />
import { register } from 'prom-client';
import { engineOf, type Scheduler } from '../../core/api/scheduler.js';
import { type AnyRegistry, publish } from './publish.js';
import { readingsOf } from './readings.js';

/** Adds a scheduler's metrics to a prom-client registry, by default the global one. A registry takes one scheduler. */
export function metrics(scheduler: Scheduler, registry: AnyRegistry = register): void {
  publish(readingsOf(engineOf(scheduler)), registry);
}
