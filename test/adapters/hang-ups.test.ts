import { once } from 'node:events';
import http from 'node:http';
import { PassThrough, pipeline, Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import express from 'express';
import { describe, expect, test } from 'vitest';
import fairlane from '../../src/adapters/fastify/index.js';
import { middleware } from '../../src/adapters/middleware/index.js';
import { FRONTS, fastifyApp } from '../support/fronts.js';
import { connect, eventually, listen } from '../support/http.js';

const policy = { capacity: { concurrency: 8 } };
const GET = 'GET /hang-ups.test.ts HTTP/1.1\r\nHost: a\r\n\r\n';

/** Sends requests on one connection, hangs up once they run, and waits for their slots. */
async function hangUp(url, stats, count = 1) {
  const { socket } = await connect(url);
  socket.write(GET.repeat(count));
  await eventually(() => expect(stats().running).toBe(count));
  socket.destroy();
  await expect.poll(() => stats().running, { timeout: 3000, interval: 5 }).toBe(0);
}

test.each([
  ['express.static', express.static(fileURLToPath(new URL('.', import.meta.url)))],
  ['sendFile', (_request, response) => response.sendFile(fileURLToPath(import.meta.url))],
  ['download', (_request, response) => response.download(fileURLToPath(import.meta.url))],
])('%s frees the slots of a client that has hung up', async (_name, sender) => {
  const fair = middleware(policy);
  const afterLeaving = (request, _response, next) => request.socket.once('close', () => setImmediate(next));
  const url = await listen(http.createServer(express().use(fair, afterLeaving, sender)));
  await hangUp(url, () => fair.scheduler.stats(), 3);
});

describe.each(['plugin', 'node:http', 'express'])('%s frees the slot of a handler that', (front) => {
  const late = (answer) => (_request, response) => once(response, 'close').then(() => answer(response));

  test.each([
    ['has piped a stream that is still silent', (_request, response) => new PassThrough().pipe(response)],
    ['has a silent pipeline', (_request, response) => pipeline(new PassThrough(), response, () => {})],
    ['pipes too late', late((response) => Readable.from(['a']).pipe(response))],
    ['writes too late', late((response) => response.write('a'))],
  ])('%s', async (_name, handler) => {
    const { url, stats } = await FRONTS[front](handler, policy);
    await hangUp(url, stats, 1);
  });

  test('destroys its response', async () => {
    const { url, stats } = await FRONTS[front]((_request, response) => response.destroy(), policy);
    await expect(fetch(url)).rejects.toThrow();
    await expect.poll(() => stats().running).toBe(0);
  });
});

test.each([
  ['stream', () => new PassThrough()],
  ['web stream', () => new ReadableStream()],
])('the plugin frees the slot of a reply whose %s is still silent', async (_name, make) => {
  const app = fastifyApp();
  await app.register(fairlane, policy);
  app.get('*', (_request, reply) => reply.send(make()));
  await hangUp(await app.start(), () => app.fairlane.stats());
});
