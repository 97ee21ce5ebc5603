import http from 'node:http';
import express from 'express';
import Fastify from 'fastify';
import { onTestFinished } from 'vitest';
import fairlane from '../../src/adapters/fastify/index.js';
import { middleware } from '../../src/adapters/middleware/index.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { gatewayFor, listen } from './http.js';

/** A Fastify app that is closed when the test ends. `logs` has its parsed log lines. */
export function fastifyApp(options = {}) {
  const logs = [];
  const stream = { write: (line) => logs.push(JSON.parse(line)) };
  const app = Fastify({ logger: { stream }, forceCloseConnections: true, ...options });
  onTestFinished(() => app.close());
  return Object.assign(app, { logs, start: () => app.listen({ host: '127.0.0.1', port: 0 }) });
}

const frontOf = (url, scheduler) => ({
  url,
  stats: () => scheduler.stats(),
  update: (policy) => scheduler.update(policy),
});

/** Every way of putting a policy in front of a node:http handler. */
export const FRONTS = {
  async gateway(handler, policy) {
    const gateway = await gatewayFor(handler, policy);
    const rest = { listen: 0, upstream: gateway.upstreamUrl, timeouts: { drain: 0 } };
    return { ...gateway, update: (next) => gateway.reload(() => parsePolicy({ ...next, ...rest })) };
  },

  async plugin(handler, policy) {
    const app = fastifyApp();
    await app.register(fairlane, { ...policy, timeouts: { drain: 0, ...policy.timeouts } });
    app.addContentTypeParser('*', (_request, _payload, done) => done(null));
    app.all('*', (request, reply) => {
      for (const [name, value] of Object.entries(reply.hijack().getHeaders()))
        reply.raw.setHeader(name, value);
      handler(request.raw, reply.raw);
    });
    return frontOf(await app.start(), app.fairlane);
  },

  async 'node:http'(handler, policy) {
    const fair = middleware(policy);
    const server = http.createServer((request, response) =>
      fair(request, response, () => void handler(request, response)),
    );
    return frontOf(await listen(server), fair.scheduler);
  },

  async express(handler, policy) {
    const fair = middleware(policy);
    const app = express().use(fair, (request, response) => void handler(request, response));
    return frontOf(await listen(http.createServer(app)), fair.scheduler);
  },
};
