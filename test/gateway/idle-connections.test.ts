import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { parsePolicy } from '../../src/policy/parse.js';
import { connect, echo, gatewayFor, send } from '../support/http.js';
import { gatewayForBytes, head, OK } from '../support/wire.js';

describe('an upstream that closes an idle connection just as it is used again', () => {
  async function twoPosts(timeouts, method = 'POST') {
    const { url, logs, heads } = await gatewayForBytes(
      (socket, count) => (count === 1 ? socket.write(OK) : socket.end()),
      { timeouts },
    );
    const post = () => send(url, { method, body: 'x' });
    await post();
    await sleep(400);
    const { status } = await post();
    return {
      status,
      sent: heads.length,
      advice: logs.filter(({ msg }) => msg.includes('timeouts.upstreamIdle')),
    };
  }

  it('fails a POST if timeouts.upstreamIdle was raised too far, and the log names it', async () => {
    const { advice, ...outcome } = await twoPosts({ upstreamIdle: '1min' });
    expect(outcome).toEqual({ status: 502, sent: 2 });
    expect(advice).toMatchObject([{ level: 'warn', upstreamIdleMs: 60_000 }]);
    expect(advice[0].idleMs).toBeGreaterThan(390);
  });

  it.each(['POST', 'PUT'])('fails no %s with nothing set', async (method) => {
    expect(await twoPosts({}, method)).toEqual({ status: 200, sent: 2, advice: [] });
  });
});

it('reuses a connection for a POST that follows at once, and for a GET after a pause', async () => {
  const counts = [];
  const { url } = await gatewayForBytes((socket, count) => counts.push(count) && socket.write(OK));
  await send(url, { method: 'POST', body: 'x' });
  await send(url, { method: 'POST', body: 'x' });
  await sleep(250);
  await send(url);
  expect(counts).toEqual([1, 2, 3]);
});

describe('timeouts.keepAlive', () => {
  it("closes a client's idle connection", async () => {
    const { url } = await gatewayFor(echo, { timeouts: { keepAlive: '100ms' } });
    const connection = await connect(url);
    connection.socket.write(head('GET / HTTP/1.1', 'Host: a'));
    await connection.closed;
    expect(connection.received).toMatch(/^HTTP\/1.1 200 .*Connection: keep-alive/s);
  });

  it('is announced, and follows a reload', async () => {
    const { url, reload, upstreamUrl } = await gatewayFor(echo);
    const announced = async () =>
      (await send(url, { headers: { connection: 'keep-alive' } })).headers['keep-alive'];
    expect(await announced()).toBe('timeout=75');
    reload(() =>
      parsePolicy({ listen: 0, upstream: upstreamUrl, timeouts: { keepAlive: '620s', drain: 0 } }),
    );
    expect(await announced()).toBe('timeout=620');
  });

  it('is not cut short by timeouts.headers', async () => {
    const { url } = await gatewayFor(echo, { timeouts: { keepAlive: '620s', headers: '500ms' } });
    const connection = await connect(url);
    connection.socket.write(head('GET / HTTP/1.1', 'Host: a'));
    await sleep(1200);
    connection.socket.write(head('GET / HTTP/1.1', 'Host: a', 'Connection: close'));
    await connection.closed;
    expect(connection.received.match(/HTTP\/1.1 \d+/g)).toEqual(['HTTP/1.1 200', 'HTTP/1.1 200']);
  });
});
