import { describe, expect, it, onTestFinished } from 'vitest';
import { eventually, readAll } from '../support/http.js';
import { BIG, EVENTS, get, isClosed, NOTHING, oneSlot, post, pour, tally } from '../support/slots.js';

describe('a slow upload', () => {
  it('of up to 64 KiB is read before it queues', async () => {
    const gateway = await oneSlot();
    const client = await gateway.client(post(65_536) + 'x'.repeat(65_535));
    await gateway.reaches({ streams: 1, running: 0, queued: 0 });
    client.socket.write('x');
    expect(await readAll((await gateway.arrival(0)).request)).toHaveLength(65_536);
    expect(gateway.stats()).toMatchObject({ streams: 0, running: 1 });
  });

  it.each([
    ['of known length', post(BIG) + 'x'.repeat(BIG - 1), 'x'],
    ['in chunks', `${post()}${BIG.toString(16)}\r\n${'x'.repeat(BIG)}\r\n`, '0\r\n\r\n'],
  ])('%s gives its slot back, and ends only with one, ahead of the queue', async (_, start, end) => {
    const gateway = await oneSlot();
    const client = await gateway.client(start);
    const upload = await gateway.arrival(0);
    const body = tally(upload.request);
    await gateway.client(get().repeat(2));
    const other = await gateway.arrival(1);
    client.socket.write(end);
    await expect(expect.poll(() => body.whole, { timeout: 150 }).toBe(true)).rejects.toThrow();
    other.response.end();
    await eventually(() => expect(body).toEqual({ bytes: BIG, whole: true }));
    expect(gateway.stats()).toMatchObject({ running: 1, queued: 1, streams: 0 });
    upload.response.end('stored');
    await client.hears('stored');
  });

  it('cannot keep its slot by trickling, and leaves nothing behind', async () => {
    const gateway = await oneSlot();
    const client = await gateway.client(post(BIG));
    const timer = setInterval(() => client.socket.write('x'), 20);
    onTestFinished(() => clearInterval(timer));
    const backend = await gateway.arrival(0);
    await gateway.reaches({ running: 0, streams: 1 });
    client.socket.destroy();
    await gateway.reaches(NOTHING);
    await isClosed(backend);
  });

  it('keeps no slot if an event stream answers it while it waits for one', async () => {
    const gateway = await oneSlot({ holdStreams: false });
    const client = await gateway.client(post(BIG) + 'x'.repeat(BIG - 1));
    const upload = await gateway.arrival(0);
    const body = tally(upload.request);
    await gateway.client(get());
    const other = await gateway.arrival(1);
    await new Promise((resolve) => client.socket.write('x', () => setTimeout(resolve, 60)));
    upload.response.writeHead(200, EVENTS).flushHeaders();
    await client.hears('200 OK');
    other.response.end();
    await eventually(() => expect(body.whole).toBe(true));
    expect(gateway.stats()).toMatchObject({ running: 0, streams: 1 });
  });

  it.each([10, BIG])('of %i bytes gets 408 when it stops', async (length) => {
    const gateway = await oneSlot({ timeouts: { idle: '150ms' } });
    const client = await gateway.client(`${post(length)}x`);
    await client.hears(/^HTTP\/1.1 408.*Connection: close/s);
    client.socket.destroy();
    await gateway.reaches(NOTHING);
    expect(gateway.outcomes()).toEqual(['client-idle']);
  });

  it('goes no faster than the backend reads', async () => {
    const size = 64 * 2 ** 20;
    const gateway = await oneSlot();
    const flow = pour((await gateway.client(post(size))).socket, size);
    const { request } = await gateway.arrival(0);
    await flow.stalled();
    expect(flow.sent).toBeLessThan(size);
    const body = tally(request);
    await eventually(() => expect(body).toEqual({ bytes: size, whole: true }));
  });
});
