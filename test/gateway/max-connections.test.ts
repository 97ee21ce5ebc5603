import http from 'node:http';
import { describe, expect, it } from 'vitest';
import { connectionsWithin } from '../../src/gateway/connections/connections.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { serve } from '../support/cli.js';
import { connect, echo, eventually, gatewayFor, holding, listen, send } from '../support/http.js';
import { seriesIn } from '../support/metrics.js';
import { head } from '../support/wire.js';

const [HOG, OTHER] = ['127.0.0.2', '127.0.0.3'];
const get = (...headers) => head('GET / HTTP/1.1', 'Host: a', ...headers);
const UNFINISHED = `${head('POST / HTTP/1.1', 'Host: a', 'Content-Length: 100')}some`;
const SHED = 'maxConnections is reached, so a connection was closed';

/** Opens connections one after another, and sends `bytes` on each. */
async function hold(url, address, count, bytes = '') {
  const held = [];
  while (held.length < count) {
    held.push(await connect(url, address));
    held.at(-1).socket.write(bytes);
  }
  return held;
}

const stillOpen = (held) => held.filter(({ socket }) => !socket.destroyed).length;

async function bounded(handler, policy) {
  const gateway = await gatewayFor(handler, { maxConnections: 6, admin: { listen: 0 }, ...policy });
  const metrics = async () => seriesIn((await send(`${gateway.adminUrl}/metrics`)).text);
  return Object.assign(gateway, { metrics });
}

describe('under ulimit -n 1024, when one address holds 1,100 connections', () => {
  it.for([
    ['idle', get()],
    ['silent', ''],
  ])('that are %s, it loses them and others are served', { timeout: 30_000 }, async ([, bytes]) => {
    const upstream = await listen(http.createServer(echo));
    const { url, logs } = await serve(['--upstream', upstream], { fileLimit: 1024 });
    const [earlier] = await hold(url, OTHER, 1, get());
    const held = await Promise.all(Array.from({ length: 1100 }, () => connect(url, HOG)));
    for (const { socket } of held) socket.write(bytes);
    await eventually(() => expect(stillOpen(held)).toBeLessThan(448));

    for (let count = 0; count < 10; count++) expect((await send(url)).status).toBe(200);
    earlier.socket.write(get());
    await eventually(() => expect(earlier.received).toMatch(/^HTTP\/1.1 200.*HTTP\/1.1 200/s));
    expect(logs().find(({ msg }) => msg === SHED)).toMatchObject({ peer: HOG, max: 448 });
  });
});

describe('at maxConnections', () => {
  it.each([
    ['idle', 'GET / HT', 0],
    ['unfinished', UNFINISHED, 4],
    ['busy', get(), 4],
  ])('the largest holder loses one that is %s, which is logged and counted', async (state, bytes, open) => {
    const gateway = await bounded(({ url }, response) => url === '/light' && response.end());
    const others = await hold(gateway.url, OTHER, 2);
    const hogs = await hold(gateway.url, HOG, 4, bytes);
    await eventually(async () => expect(await gateway.metrics()).toMatchObject({ connections: 6 }));
    await eventually(() => expect(gateway.stats().open).toBe(open));

    expect((await send(`${gateway.url}/light`)).status).toBe(200);
    await eventually(() => expect([stillOpen(others), stillOpen(hogs)]).toEqual([2, 3]));
    expect(gateway.logs).toContainEqual(expect.objectContaining({ msg: SHED, peer: HOG, state }));
    expect(await gateway.metrics()).toMatchObject({
      max_connections: 6,
      [`connections_shed_total{state="${state}"}`]: 1,
    });
  });

  it.each([
    ['unfinished', UNFINISHED],
    ['busy', get()],
  ])('a holder loses no %s request to its own new connection', async (_, bytes) => {
    const gateway = await bounded(holding().handler);
    const held = await hold(gateway.url, HOG, 6, bytes);
    await eventually(() => expect(gateway.stats().open).toBe(6));
    await (await connect(gateway.url, HOG)).closed;
    expect(stillOpen(held)).toBe(6);
  });

  it('tells the keys of one address apart', async () => {
    const { url } = await bounded(echo, { client: { key: ['header:x-key'] } });
    const few = await hold(url, HOG, 2, get('X-Key: few'));
    const many = await hold(url, HOG, 4, get('X-Key: many'));
    await eventually(() => expect([...few, ...many].every(({ received }) => received)).toBe(true));
    await connect(url, HOG);
    await eventually(() => expect([stillOpen(few), stillOpen(many)]).toEqual([2, 3]));
  });

  it('does not take a trusted proxy for the largest holder', async () => {
    const { url } = await bounded(echo, { client: { trustProxy: [HOG] } });
    const proxied = await hold(url, HOG, 4, get('X-Forwarded-For: 203.0.113.9'));
    const direct = await hold(url, OTHER, 2);
    expect((await send(url)).status).toBe(200);
    await eventually(() => expect([stillOpen(proxied), stillOpen(direct)]).toEqual([4, 1]));
  });

  it("never cuts a trusted proxy's unfinished request", async () => {
    const gateway = await bounded(echo, { client: { trustProxy: [HOG] } });
    const proxied = await hold(gateway.url, HOG, 6, UNFINISHED);
    await eventually(() => expect(gateway.stats().open).toBe(6));
    await (await connect(gateway.url, OTHER)).closed;
    expect(stillOpen(proxied)).toBe(6);
  });

  it('comes down to a bound that a reload has lowered', async () => {
    const gateway = await bounded(echo);
    const held = await hold(gateway.url, HOG, 6);
    await eventually(async () => expect(await gateway.metrics()).toMatchObject({ connections: 6 }));
    gateway.reload(() => ({ ...gateway.policy(), maxConnections: 4 }));
    held.push(...(await hold(gateway.url, HOG, 3)));
    await eventually(() => expect(stillOpen(held)).toBe(4));
  });
});

describe('maxConnections', () => {
  it.each([
    [1024, 448],
    [8192, 4032],
    [65_536, 43_605],
    [Infinity, Infinity],
  ])('under a limit of %d files is %d', (files, connections) => {
    expect(connectionsWithin(files)).toBe(connections);
  });

  it.each([0, 1.5, 'many'])('cannot be %j', (maxConnections) => {
    expect(() => parsePolicy({ maxConnections })).toThrow(/maxConnections/);
  });
});
