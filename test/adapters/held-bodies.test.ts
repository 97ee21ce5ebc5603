import http from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { middleware } from '../../src/adapters/middleware/index.js';
import { ByteBudget, ByteQueue } from '../../src/http/bodies.js';
import { FRONTS } from '../support/fronts.js';
import { connect, eventually, gatewayFor, holding, listen, readAll, send } from '../support/http.js';
import { scraperOf, seriesIn } from '../support/metrics.js';
import { head } from '../support/wire.js';

const KiB = 1024;
const post = (length, key = 'a') =>
  head('POST / HTTP/1.1', 'Host: a', `X-Key: ${key}`, `Content-Length: ${length}`);

describe('the budget for bodies', () => {
  it('stops a client at what it leaves free, and still has room for another', () => {
    const budget = new ByteBudget(100);
    const releases = Array.from({ length: 20 }, () => budget.reserve('heavy', 10)).filter(Boolean);
    expect(budget.held).toBe(50);
    releases.push(budget.reserve('light', 10));
    expect(budget.held).toBe(60);
    for (const release of releases) release();
    expect(budget.held).toBe(0);
  });

  it('takes no more memory for a body than its length, however it is split', () => {
    const body = Buffer.from(Array.from({ length: 50_000 }, (_, i) => i % 251));
    const queue = new ByteQueue(body.length);
    for (const byte of body) queue.push(Buffer.of(byte));
    expect(queue.bytes.buffer.byteLength).toBe(body.length);
    expect(Buffer.concat([queue.shift(7), queue.shift()]).equals(body)).toBe(true);
  });

  it('in the gateway leaves a body unread once its client has its share, and then sends it whole', async () => {
    const { held, handler } = holding();
    const gateway = await gatewayFor(handler, {
      capacity: { concurrency: 1 },
      queue: { target: 'unlimited', maxWait: '1min' },
      client: { key: 'header:x-key' },
      maxStreams: { perClient: 1000 },
      admin: { listen: '127.0.0.1:0' },
    });
    const heldBytes = async () => seriesIn((await send(`${gateway.adminUrl}/metrics`)).text).held_bytes;
    send(gateway.url).catch(() => {});
    await eventually(() => expect(held).toHaveLength(1));
    const stalled = await Promise.all(Array.from({ length: 256 }, () => connect(gateway.url)));
    for (const { socket } of stalled) socket.write(post(64 * KiB));
    await eventually(async () => expect(await heldBytes()).toBe(256 * 64 * KiB));

    const body = Buffer.alloc(64 * KiB, 'fairlane');
    const answers = ['a', 'b'].map((key) =>
      send(gateway.url, { method: 'POST', headers: { 'x-key': key }, body }),
    );
    await eventually(() => expect(gateway.stats().queued).toBe(2));
    expect(await heldBytes()).toBe(257 * 64 * KiB);

    for (const { socket } of stalled) socket.destroy();
    held[0].response.end();
    for (const turn of [1, 2]) {
      await eventually(() => expect(held).toHaveLength(turn + 1));
      held[turn].response.end(await readAll(held[turn].request));
    }
    for (const { bytes } of await Promise.all(answers)) expect(bytes.equals(body)).toBe(true);
    await eventually(async () => expect(await heldBytes()).toBe(0));
  });

  it('in an application gets back the room of a client that leaves', async () => {
    const fair = middleware({});
    const scrape = scraperOf(fair.scheduler);
    const { socket } = await connect(await listen(http.createServer((req, res) => fair(req, res, () => {}))));
    socket.write(`${post(1000)}a`);
    await eventually(async () => expect(seriesIn(await scrape()).held_bytes).toBe(1000));
    socket.destroy();
    await eventually(async () => expect(seriesIn(await scrape()).held_bytes).toBe(0));
  });
});

describe.each(['plugin', 'node:http', 'express'])('%s', (name) => {
  it.each([200, 100 * KiB])('joins the packets of a waiting body of %i bytes', async (length) => {
    const chunks = [];
    const { held, handler } = holding();
    const front = await FRONTS[name](handler, {
      capacity: { concurrency: 1 },
      queue: { target: 'unlimited' },
    });
    send(front.url).catch(() => {});
    await eventually(() => expect(held).toHaveLength(1));
    const { socket } = await connect(front.url);
    socket.setNoDelay().write(post(length));
    for (let i = 0; i < 200; i++) await nextTurn(socket.write('a'));
    await eventually(() => expect(front.stats().queued).toBe(1));
    held[0].response.end();
    await eventually(() => expect(held).toHaveLength(2));
    held[1].request.on('data', (chunk) => chunks.push(chunk));
    await eventually(() => expect(`${Buffer.concat(chunks)}`).toBe('a'.repeat(200)));
    expect(chunks.length).toBeLessThan(20);
  });
});
