import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { send } from '../support/http.js';
import { EVENTS, get, isClosed, NOTHING, oneSlot, post } from '../support/slots.js';

async function openStream(gateway, text = get()) {
  const index = gateway.held.length;
  const client = await gateway.client(text);
  const backend = await gateway.arrival(index);
  backend.response.writeHead(200, EVENTS).flushHeaders();
  await client.hears('200 OK');
  return { client, backend };
}

describe('an event stream', () => {
  it('holds no slot, and passes each event on as it comes', async () => {
    const gateway = await oneSlot();
    const { client, backend } = await openStream(gateway);
    const other = send(gateway.url);
    (await gateway.arrival(1)).response.end('served');
    expect((await other).text).toBe('served');
    for (const event of ['data: 1\n\n', 'data: 2\n\n']) {
      backend.response.write(event);
      await client.hears(event);
    }
    await gateway.reaches({ running: 0, streams: 1 });
    client.socket.destroy();
    await isClosed(backend);
    await gateway.reaches(NOTHING);
  });

  it.each([
    ['the policy', { holdStreams: true }],
    ['a rule', { rules: [{ match: { path: '/upload' }, holdStreams: true }] }],
  ])('keeps its slot to its end if %s says holdStreams', async (_, policy) => {
    const gateway = await oneSlot(policy);
    const { backend } = await openStream(gateway, get('/upload'));
    await gateway.client(get());
    await gateway.reaches({ running: 1, queued: 1, streams: 0 });
    backend.response.end();
    await gateway.arrival(1);
    expect(gateway.logs.filter(({ level }) => level === 'warn')).toEqual([]);
  });

  it('that answers a POST is waited for at a stop, and cut if it takes too long', async () => {
    const gateway = await oneSlot({ capacity: { concurrency: 2 }, timeouts: { drain: '300ms' } });
    const quick = await openStream(gateway, `${post(2)}hi`);
    const slow = await openStream(gateway, `${post(2)}hi`);
    const closed = gateway.close();
    await sleep(50);
    quick.backend.response.end('data: last\n\n');
    await Promise.all([closed, quick.client.closed, slow.client.closed]);
    expect(quick.client.received).toMatch(/data: last\n\n\r\n0\r\n\r\n$/);
    expect(slow.client.received).not.toMatch(/\r\n0\r\n\r\n$/);
  });

  it('that answers a POST holds no slot if holdStreams is false, and is cut at a stop', async () => {
    const gateway = await oneSlot({ holdStreams: false });
    const { client } = await openStream(gateway, `${post(2)}hi`);
    await gateway.reaches({ running: 0, streams: 1 });
    await Promise.all([gateway.close(), client.closed]);
    expect(client.received).not.toMatch(/\r\n0\r\n\r\n$/);
  });

  it('counts against maxStreams, for its client and in all', async () => {
    const gateway = await oneSlot({
      maxStreams: { perClient: 2, total: 3 },
      client: { key: ['header:x-user'] },
    });
    const from = (user) => `GET / HTTP/1.1\r\nHost: a\r\nX-User: ${user}\r\n\r\n`;
    const { client } = await openStream(gateway, from('a'));
    const newest = await openStream(gateway, from('a'));
    await (await gateway.client(from('a'))).hears(/^HTTP\/1.1 429.*retry-after.*queue-full/s);
    await openStream(gateway, from('b'));
    await openStream(gateway, from('c'));
    await newest.client.closed;
    await isClosed(newest.backend);
    await (await gateway.client(from('c'))).hears(/^HTTP\/1.1 503.*overloaded/s);
    client.socket.destroy();
    await gateway.reaches({ streams: 2 });
    await openStream(gateway, from('a'));
  });

  it('is cut when it has been idle too long', async () => {
    const gateway = await oneSlot({ timeouts: { idle: '200ms' } });
    const { client, backend } = await openStream(gateway);
    await client.closed;
    await isClosed(backend);
    await gateway.reaches(NOTHING);
  });
});
