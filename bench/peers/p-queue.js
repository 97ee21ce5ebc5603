// One first-come p-queue in a Fastify app. Its `priority` is strict and would starve two plans, so it is not used.
import PQueue from 'p-queue';
import { serveApp } from '../servers/app.js';

/** The backend's slots. */
const CONCURRENCY = 4;
/** A tenth of a second's work. Under overload a longer queue serves no more, and everyone later. */
const DEPTH = 40;
/** As long as HAProxy's queue. p-queue's own `timeout` counts only the time that a task runs. */
const MAX_WAIT_MS = 500;

await serveApp((app, work) => {
  const queue = new PQueue({ concurrency: CONCURRENCY });
  const refuse = (reply) => {
    reply.code(429);
    return 'busy\n';
  };
  app.get('/', async (request, reply) => {
    if (queue.size >= DEPTH) return refuse(reply);
    const deadline = performance.now() + MAX_WAIT_MS;
    return queue.add(() => (performance.now() > deadline ? refuse(reply) : work(request, reply)));
  });
});
