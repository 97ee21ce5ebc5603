import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { connect } from '../support/http.js';
import { BIG, get, isClosed, NOTHING, oneSlot, post, tally } from '../support/slots.js';

/** Hangs up, and leaves time for the gateway to do the wrong thing. */
async function leave({ socket }) {
  socket.destroy();
  await sleep(60);
}

describe('a client that hangs up', () => {
  it('never reaches the backend from the middle of a small body', async () => {
    const gateway = await oneSlot();
    const client = await gateway.client(`${post(10)}12345`);
    await gateway.reaches({ streams: 1, running: 0 });
    await leave(client);
    await gateway.reaches(NOTHING);
    expect(gateway.held).toEqual([]);
  });

  it.each([
    ['a GET', get(), 1],
    ['a POST', `${post(2)}hi`, 1],
    ['a POST that awaits 100', post(2, 'Expect: 100-continue\r\n'), 1],
    ['pipelined requests', `${get()}${post(2)}hi${get()}`, 3],
  ])('takes %s out of the queue', async (_, text, queued) => {
    const gateway = await oneSlot();
    await gateway.client(get());
    const { response } = await gateway.arrival(0);
    const client = await gateway.client(text);
    await gateway.reaches({ queued });
    await leave(client);
    await gateway.reaches({ queued: 0, open: 1 });
    response.end();
    await gateway.reaches(NOTHING);
    expect(gateway.held).toHaveLength(1);
    expect(gateway.outcomes()).toEqual([...Array(queued).fill('abandoned'), 'served']);
  });

  it.each([
    ['a GET', get()],
    ['a small POST', `${post(2)}hi`],
    ['a large POST', post(BIG) + 'x'.repeat(BIG)],
  ])('frees nothing until the backend has answered %s', async (_, text) => {
    const gateway = await oneSlot();
    const client = await gateway.client(text);
    const { request, response } = await gateway.arrival(0);
    await request.toArray();
    await gateway.client(get());
    await gateway.reaches({ queued: 1 });
    await leave(client);
    expect(gateway.stats()).toMatchObject({ running: 1, queued: 1 });
    expect(response.destroyed).toBe(false);
    response.write('begun');
    (await gateway.arrival(1)).response.end();
    await gateway.reaches(NOTHING);
  });

  it('keeps the slots of pipelined requests that run, and drops the rest', async () => {
    const gateway = await oneSlot({ capacity: { concurrency: 2 } });
    const client = await gateway.client(get().repeat(5));
    await gateway.arrival(1);
    await leave(client);
    await gateway.reaches({ running: 2, queued: 0, open: 2 });
    for (const { response } of gateway.held) response.end();
    await gateway.reaches(NOTHING);
    expect(gateway.held).toHaveLength(2);
  });

  it('leaves nothing of a pipelined answer that was waiting for its turn', async () => {
    const gateway = await oneSlot({ capacity: { concurrency: 2 } });
    const client = await gateway.client(get('/first') + get('/second'));
    await gateway.arrival(1);
    const answer = (path) => gateway.held.find(({ request }) => request.url === path).response.end();
    answer('/second');
    await gateway.reaches({ running: 1, streams: 1 });
    await leave(client);
    await gateway.reaches({ running: 1, streams: 0, open: 1 });
    answer('/first');
    await gateway.reaches(NOTHING);
  });

  it('holds the slot no longer than the response timeout', async () => {
    const gateway = await oneSlot({ timeouts: { response: '400ms' } });
    const client = await gateway.client(get());
    const backend = await gateway.arrival(0);
    await leave(client);
    await gateway.reaches(NOTHING);
    await isClosed(backend);
  });

  it('closes the backend once the response has begun', async () => {
    const gateway = await oneSlot();
    const client = await gateway.client(get());
    const backend = await gateway.arrival(0);
    backend.response.write('begun');
    await client.hears('begun');
    await leave(client);
    await gateway.reaches(NOTHING);
    await isClosed(backend);
  });

  it.each([
    ['of known length', `${post(BIG)}part`],
    ['in chunks', `${post()}${BIG.toString(16)}\r\n${'x'.repeat(BIG)}\r\n`],
  ])('never has part of an upload %s taken for the whole', async (_, text) => {
    const gateway = await oneSlot();
    const client = await gateway.client(text);
    const backend = await gateway.arrival(0);
    const body = tally(backend.request);
    await leave(client);
    await gateway.reaches(NOTHING);
    await isClosed(backend);
    expect(body.whole).toBe(false);
    expect(gateway.logs.at(-1).work).toBeGreaterThan(900);
  });

  it('frees the slot and closes the backend with cancelOnLeave', async () => {
    const gateway = await oneSlot({ cancelOnLeave: true, capacity: { concurrency: 2 } });
    const client = await gateway.client(get().repeat(4));
    await gateway.arrival(1);
    await leave(client);
    await gateway.reaches(NOTHING);
    await Promise.all(gateway.held.map(isClosed));
    expect(gateway.held).toHaveLength(2);
  });

  it('is not confused with one whose POST has been read', async () => {
    const gateway = await oneSlot({ cancelOnLeave: true });
    const client = await gateway.client(`${post(2)}hi`);
    const { request, response } = await gateway.arrival(0);
    await request.toArray();
    await sleep(60);
    response.end('done');
    await client.hears(/^HTTP\/1.1 200.*done$/s);
  });
});

it('a client that leaves before a JSON answer is charged the cost in it', async () => {
  const gateway = await oneSlot({ costField: 'cost' });
  const client = await gateway.client(get());
  const { response } = await gateway.arrival(0);
  client.socket.end();
  await client.closed;
  response.writeHead(200, { 'content-type': 'application/json' }).end('{"cost":50}');
  await gateway.reaches(NOTHING);
  expect(gateway.logs.at(-1)).toMatchObject({ outcome: 'abandoned', cost: 50 });
});

it.each([
  ['stops sending', ({ socket }) => socket.end()],
  ['loses its connection to another', (_, gateway) => connect(gateway.url, '127.0.0.2')],
])('an HTTP/1.0 client that %s cannot take a part for the whole', async (_, breakOff) => {
  const gateway = await oneSlot({ maxConnections: 2, capacity: { concurrency: 2 } });
  await gateway.client(get());
  await gateway.arrival(0);
  const client = await gateway.client(get('/', '1.0'));
  (await gateway.arrival(1)).response.write('part');
  await client.hears('part');
  await breakOff(client, gateway);
  await client.closed;
  expect(client.socket.errored?.code).toBe('ECONNRESET');
});
