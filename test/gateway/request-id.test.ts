import { describe, expect, it } from 'vitest';
import { waitInWords } from '../../src/http/html.js';
import { deadUrl, echo, eventually, gatewayFor, send } from '../support/http.js';

const UUID = /^[\da-f-]{36}$/;
const BROWSER = { accept: 'text/html,application/xhtml+xml,*/*;q=0.8' };
const DAILY = { accessLog: true, limits: [{ name: 'daily', rate: '1/d' }] };
const linesOf = async (gateway, count) => {
  const lines = () => gateway.logs.filter(({ msg }) => msg === 'request');
  await eventually(() => expect(lines()).toHaveLength(count));
  return lines();
};

describe('the request id', () => {
  it.each([
    ['a trusted proxy', ['127.0.0.1'], 'Root=1-abc_9', /^Root=1-abc_9$/],
    ['anyone else', [], 'mine', UUID],
    ['a proxy, with markup', ['127.0.0.1'], '<b>', UUID],
    ['a proxy, too long', ['127.0.0.1'], 'a'.repeat(201), UUID],
    ['a proxy, twice', ['127.0.0.1'], ['a', 'b'], UUID],
  ])('from %s', async (_, trustProxy, given, wanted) => {
    const gateway = await gatewayFor(echo, { accessLog: true, client: { trustProxy } });
    const seen = (await send(gateway.url, { headers: { 'x-request-id': given } })).json();
    expect(seen.headers['x-request-id']).toMatch(wanted);
    expect(await linesOf(gateway, 1)).toMatchObject([{ requestId: seen.headers['x-request-id'] }]);
  });

  it('leads from a refusal to a line with the limit, the wait, the rules and the standing', async () => {
    const rules = [
      { match: { path: '/other' }, cost: 2 },
      { match: { header: { 'x-a': true } }, cost: 1 },
    ];
    const gateway = await gatewayFor(echo, { ...DAILY, rules });
    await send(gateway.url);
    const refused = await send(gateway.url, { headers: { 'x-a': '1' } });
    const { requestId, retryAfter } = refused.json();
    expect(requestId).toMatch(UUID);
    expect(refused.headers['x-request-id']).toBe(requestId);
    const [first, second] = await linesOf(gateway, 2);
    expect(second).toMatchObject({ requestId, limit: 'daily', retryAfter, rules: [1], standing: 'newcomer' });
    expect(first.requestId).not.toBe(requestId);
    expect(first).not.toHaveProperty('retryAfter');
  });
});

describe('a browser', () => {
  it('is told of a daily limit in hours', async () => {
    const { url } = await gatewayFor(echo, DAILY);
    await send(url);
    const { text, headers } = await send(url, { headers: BROWSER });
    expect(text).toContain('Please try again in 24 hours.');
    expect(text).toContain(headers['x-request-id']);
  });

  it.each([
    [1, '1 second'],
    [119, '119 seconds'],
    [121, '3 minutes'],
    [7200, '2 hours'],
    [30 * 86_400, '30 days'],
  ])('reads %d s as %s', (seconds, words) => expect(waitInWords(seconds)).toBe(words));

  it.each([
    ['the upstream is down', 502, deadUrl, {}],
    ['the upstream breaks off', 502, () => (request) => request.socket.destroy(), {}],
    ['the upstream hangs', 504, () => () => {}, {}],
    ['its cookies are too large', 431, () => echo, { cookie: 'a'.repeat(20_000) }],
    ['its host is no name', 400, () => echo, { host: 'a b' }],
  ])('gets a page when %s, and a program JSON', async (_, status, upstream, headers) => {
    const { url } = await gatewayFor(await upstream(), { timeouts: { response: '300ms' } });
    const page = await send(url, { headers: { ...BROWSER, ...headers } });
    expect(page).toMatchObject({ status, headers: { 'content-type': 'text/html; charset=utf-8' } });
    expect(page.text).not.toMatch(/gateway/i);
    const problem = await send(url, { headers });
    expect(problem.json()).toMatchObject({ status });
    if (status < 500) return;
    expect(page.text).toContain(page.headers['x-request-id']);
    expect(problem.json().requestId).toMatch(UUID);
  });
});
