import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { expect, it, onTestFinished } from 'vitest';
import { fileWith, serve } from '../support/cli.js';
import { listen } from '../support/http.js';
import { startRedis } from '../support/redis.js';
import { PATIENT } from './limits-harness.js';

const ALL = [0, 1, 2];
/** Shares are compared over a number of requests and not a time, so a busy machine only makes the test longer. */
const [WARM_UP, MEASURED] = [200, 500];

it.for([
  { where: 'every gateway', places: ALL },
  { where: 'one gateway', places: [0] },
])(
  'gives six users what one gets at $where, and serves their quiet colleague',
  { timeout: 60_000 },
  async ({ places }, context) => {
    const redis = await startRedis(context);
    const served = [];
    const upstream = http.createServer((request, response) => {
      served.push(request.headers['x-org']);
      response.end();
    });
    const policy = {
      upstream: await listen(upstream),
      store: { redis: redis.url, ...PATIENT },
      capacity: { rate: '100/s' },
      client: { key: ['header:x-user'], group: ['header:x-org'] },
      queue: { maxWait: '30s' },
    };
    const file = fileWith(JSON.stringify(policy), 'policy.json');
    const gateways = await Promise.all(ALL.map(() => serve(['--config', file])));
    const pools = gateways.map(({ url }) => new Pool(url));
    onTestFinished(() => Promise.all(pools.map((pool) => pool.destroy())));

    const isRunning = () => served.length < WARM_UP + MEASURED;
    async function get(place, org, user) {
      const headers = { 'x-org': org, 'x-user': user };
      const { statusCode, body } = await pools[place].request({ method: 'GET', path: '/', headers });
      await body.dump();
      return statusCode;
    }
    async function flood(...sender) {
      while (isRunning()) await get(...sender);
    }
    // What still waits at the end is cut off with the pools.
    const start = (count, ...sender) => Array.from({ length: count }, () => flood(...sender).catch(() => {}));
    for (const place of ALL) for (let user = 0; user < 6; user++) start(4, place, 'six', `user${user}`);
    for (const place of places) start(24, place, 'one', 'alone');

    const quiet = [];
    while (isRunning()) {
      const before = served.length;
      const answer = get(quiet.length % 3, 'six', 'quiet');
      quiet.push(answer.then((status) => ({ status, overtaken: served.length - before })));
      await sleep(250);
    }
    const countOf = (org) => served.slice(WARM_UP, WARM_UP + MEASURED).filter((one) => one === org).length;
    const [six, one] = [countOf('six'), countOf('one')];
    expect(Math.max(six, one) / Math.min(six, one), `${six} to ${one}`).toBeLessThan(1.15);
    const answers = await Promise.all(quiet);
    expect(answers.filter(({ status }) => status !== 200)).toEqual([]);
    // Behind its colleagues' 72 waiting requests, it would see about twice as many served first.
    const overtaken = answers.map((answer) => answer.overtaken).sort((a, b) => a - b);
    expect(overtaken[overtaken.length >> 1]).toBeLessThan(40);
  },
);
