import { z } from 'zod';
import { nameOfUpstream, parseUpstream, UPSTREAM_FORMS } from './addresses.js';
import type { Problem } from './problems.js';
import { SECOND } from './units.js';
import { list, parsed, section, text, type Value, type Values } from './values.js';
import type { Written } from './written.js';

export interface ServerPolicy {
  url: URL;
  concurrency: number;
}

export interface HealthPolicy {
  path: string;
  host?: string | undefined;
  every: number;
  timeout?: number | undefined;
  fall: number;
  rise: number;
}

export const DEFAULT_HEALTH = { every: 2 * SECOND, fall: 3, rise: 2 };

type ServerInput = string | { url: string; concurrency?: number | 'unlimited' | 'Infinity' | undefined };

export function upstreamSchema(values: Values): Value<ServerInput | readonly ServerInput[], ServerPolicy[]> {
  const url = parsed(UPSTREAM_FORMS, parseUpstream);
  const plain = url.transform((given) => ({ url: given, concurrency: Infinity }));
  return list(z.union([plain, section({ url, concurrency: values.count(1).default(Infinity) })]), 1);
}

export function healthSchema(values: Values) {
  const time = values.duration({ zero: false, unlimited: false });
  return section({
    path: text('a path such as /healthz', /^\/[!-"$-~]*$/),
    host: text(
      'a host such as example.com or example.com:8443',
      /^([\w.-]+|\[[\dA-Fa-f:.]+\])(:\d+)?$/,
    ).optional(),
    every: time.default(DEFAULT_HEALTH.every),
    timeout: time.optional(),
    fall: values.whole(1).default(DEFAULT_HEALTH.fall),
    rise: values.whole(1).default(DEFAULT_HEALTH.rise),
  });
}

/** A server that is listed twice would have two caps, and so neither would hold. */
export function repeatedServers(upstream: Written): Problem[] {
  const seen = new Set<string>();
  return upstream.items().flatMap((server) => {
    const given = typeof server.value === 'string' ? server.value : server.at('url').value;
    const url = typeof given === 'string' ? parseUpstream(given) : undefined;
    if (url === undefined) return [];
    const isRepeated = seen.has(nameOfUpstream(url));
    seen.add(nameOfUpstream(url));
    return isRepeated
      ? [server.problem('this server is listed twice; to give it more work, set its concurrency')]
      : [];
  });
}
