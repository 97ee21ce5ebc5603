import { describe, expect, it, vi } from 'vitest';
import { escapeLine } from '../../src/gateway/log.js';
import { Gate } from '../../src/http/gate.js';
import { deadUrl, echo, eventually, gatewayFor, send } from '../support/http.js';

describe('the log', () => {
  it('escapes what a terminal would obey', () => {
    expect(escapeLine('{"a":"\x9b2J\u202eé"}')).toBe('{"a":"\\u009b2J\\u202eé"}');
  });

  it('has one line and one count for a flood of faults, and none for refusals', async () => {
    const gateway = await gatewayFor(await deadUrl(), { limits: ['30/h'] });
    await Promise.all(Array.from({ length: 60 }, () => send(gateway.url)));
    await gateway.close();
    expect(gateway.logs).toMatchObject([
      { level: 'info', msg: 'listening' },
      { level: 'error', msg: 'upstream unreachable', code: 'ECONNREFUSED' },
      { msg: 'draining' },
      { msg: 'upstream unreachable', repeated: 29 },
      { msg: 'stopped' },
    ]);
  });

  it("tells of a fault of the gateway's own, which costs one connection and no more", async () => {
    const gateway = await gatewayFor(echo, {});
    const judge = vi.spyOn(Gate.prototype, 'judge').mockImplementationOnce(() => {
      throw new Error('broken');
    });
    await expect(send(gateway.url)).rejects.toThrow();
    judge.mockRestore();
    expect(gateway.logs.at(-1)).toMatchObject({ msg: 'cannot handle a request', cause: 'Error: broken' });
    expect((await send(gateway.url)).status).toBe(200);
  });

  it('has a line for each request on request, with no credential in it', async () => {
    const gateway = await gatewayFor(echo, {
      accessLog: true,
      limits: ['1/h'],
      client: { key: ['header:x-api-key'], group: ['network', 'query:token'] },
      classes: { paid: {} },
      rules: [{ class: 'paid' }],
    });
    const headers = { 'x-api-key': 'hunter2', 'user-agent': 'a"\x9b\\b' };
    for (let i = 0; i < 2; i++) await send(`${gateway.url}/a?token=hunter2`, { headers });
    await eventually(() => expect(gateway.logs).toHaveLength(3));
    const group = ['127.0.0.0/24', expect.stringMatching(/^query:token=sha256:/)];
    const common = { msg: 'request', group, class: 'paid', path: '/a', userAgent: headers['user-agent'] };
    expect(gateway.logs.slice(1)).toMatchObject([
      {
        ...common,
        outcome: 'served',
        status: 200,
        wait: 0,
        client: expect.stringMatching(/^header:x-api-key=sha256:\w{16}$/),
      },
      { ...common, outcome: 'limit', status: 429, work: 0 },
    ]);
    expect(JSON.stringify(gateway.logs)).not.toContain('hunter2');
  });
});
