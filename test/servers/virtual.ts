import { Engine } from '../../src/core/engine/engine.js';
import { Call } from '../../src/gateway/servers/call.js';
import { ServerPool } from '../../src/gateway/servers/pool.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { setupFleet } from '../redis/fleet-harness.js';
import { network } from './virtual-undici.js';

const SILENT = { info() {}, warn() {}, error() {} };

/**
 * Gateways and servers in virtual time. The test file must mock undici with virtual-undici.ts. Each server works on
 * `slots` requests at once and queues the rest. One gateway has no store.
 */
export function setupServers(size, slots, rest = {}, { hasCaps = true, ...options } = {}) {
  const servers = slots.map((count, index) => ({
    url: `http://s${index}.example`,
    slots: count,
    state: 'up',
    queue: [],
    busy: 0,
    open: 0,
    most: 0,
  }));
  const policyOf = (listed) =>
    parsePolicy({
      ...rest,
      upstream: listed.map(({ url, slots }) => ({ url, concurrency: hasCaps ? slots : undefined })),
    });
  const create = (policy, { clock, store }) => {
    const engine = new Engine(policy, clock);
    const pool = new ServerPool(policy, engine, SILENT);
    if (size > 1) store.share(engine, () => {});
    const run = ({ client, class: name = 'default', ms = 20, timeout = 30_000 }) =>
      new Promise((resolve, reject) => {
        const sentAt = clock.now();
        const ticket = engine.submit(client, engine.classes.current.get(name), 1);
        const start = () => {
          if (ticket.state !== 'running') return reject(new Error('refused'));
          const waited = clock.now() - sentAt;
          const end = (isServed) => {
            cancel();
            call.abort();
            engine.end(ticket, undefined, isServed ? 'ok' : 'ignore');
            if (isServed) fleet.started.push({ client, class: name, waited, took: clock.now() - sentAt });
            else fleet.failed++;
            resolve();
          };
          const cancel = clock.setTimer(() => end(false), timeout);
          const relay = {
            guard: (step) => step(),
            onHead() {},
            onEnd: () => end(true),
            onError: () => end(false),
          };
          const call = new Call(pool, { method: 'GET', path: `/${ms}` }, relay, true);
          call.start();
        };
        if (ticket.state === 'waiting') ticket.onDecision = start;
        else start();
      });
    const reload = (listed) => {
      engine.update(policyOf(listed));
      pool.update(engine.policy);
    };
    /** Its checks find a server down, or with no problem, up. */
    const check = (index, problem) => {
      for (const _ of [1, 2, 3]) pool.noteCheck(pool.servers[index], problem);
    };
    return { engine, pool, run, reload, check, close: ({ timeout }) => engine.close(timeout) };
  };
  const fleet = setupFleet(size, policyOf(servers), options, create);
  Object.assign(network, { clock: fleet.clock, servers });
  /** The most that each server has had at once since the last call. */
  const peaks = () =>
    servers.map((server) => {
      const { most } = server;
      server.most = server.open;
      return most;
    });
  return Object.assign(fleet, { servers, peaks, failed: 0 });
}
