import { writeFileSync } from 'node:fs';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { parsePolicy } from '../../src/policy/parse.js';
import { fileWith, serve, start } from '../support/cli.js';
import { echo, eventually, gatewayFor, holding, listen, send } from '../support/http.js';

describe('a reload', () => {
  it('on SIGHUP keeps balances, and keeps the old policy if the file is bad', async () => {
    const file = fileWith('rules: [{ match: { path: /a }, limits: [1/h] }]');
    const gateway = await serve(['--config', file, '--upstream', await listen(http.createServer(echo))]);
    const statuses = (...paths) =>
      Promise.all(paths.map(async (path) => (await send(gateway.url + path)).status));
    const reload = async (text, msg) => {
      writeFileSync(file, text);
      gateway.child.kill('SIGHUP');
      await eventually(() => expect(gateway.logs().map((line) => line.msg)).toContain(msg));
    };
    expect(await statuses('/a', '/b')).toEqual([200, 200]);

    await reload(
      'rules: [{ match: { path: /b }, limits: [0/s] }, { match: { path: /a }, limits: [1/h] }]',
      'reloaded',
    );
    expect(await statuses('/a', '/b', '/c')).toEqual([429, 429, 200]);

    await reload('\nlimts: []', 'reload failed; the old policy stays');
    expect(gateway.logs().at(-1).problems).toEqual([
      expect.stringMatching(/policy.yaml:2: limts: unknown key/),
    ]);
    expect(await statuses('/a', '/b', '/c')).toEqual([429, 429, 200]);

    await reload('', 'reloaded');
    await eventually(() =>
      expect(gateway.logs().at(-1).problems).toEqual([expect.stringMatching(/is empty/)]),
    );
    expect(await statuses('/b')).toEqual([429]);
  });

  it('outlives a SIGHUP that comes while the commands are being loaded', async () => {
    const hook = `export function load(url, context, next) {
      if (url.endsWith('/cli/serve.js')) process.kill(process.pid, 'SIGHUP');
      return next(url, context);
    }`;
    const env = { ...process.env, NODE_OPTIONS: `--no-warnings --loader ${fileWith(hook, 'hook.mjs')}` };
    const gateway = start(
      ['serve', '--listen', '127.0.0.1:0', '--upstream', await listen(http.createServer(echo))],
      { env },
    );
    await eventually(() => expect(gateway.child.signalCode ?? gateway.stderr).toMatch(/listening|SIGHUP/));
    expect(gateway.child.signalCode).toBeNull();
  });

  it('is done twice for a burst of signals, the second time after the last', async () => {
    const file = fileWith('limits: [1/h]');
    const gateway = await serve(['--config', file, '--upstream', await listen(http.createServer(echo))]);
    for (let i = 0; i < 30; i++) await sleep(2, gateway.child.kill('SIGHUP'));
    writeFileSync(file, 'rules: [{ deny: 403 }]');
    gateway.child.kill('SIGHUP');
    await eventually(async () => expect((await send(gateway.url)).status).toBe(403));
    expect(gateway.logs().filter(({ msg }) => msg === 'reloaded').length).toBeLessThanOrEqual(2);
  });

  it('moves the waiting requests of a removed class to default, and sends them to a new upstream', async () => {
    const { held, handler } = holding();
    const base = { listen: 0, capacity: { concurrency: 1 }, timeouts: { drain: 0 } };
    const gateway = await gatewayFor(handler, { ...base, classes: { old: {} }, rules: [{ class: 'old' }] });
    const responses = [1, 2, 3].map(() => send(gateway.url));
    await eventually(() => expect([held.length, gateway.stats().queued]).toEqual([1, 2]));

    const upstream = await listen(http.createServer((_, response) => response.end('new')));
    gateway.reload(() => parsePolicy({ ...base, upstream }));
    expect(gateway.stats()).toMatchObject({ running: 1, classes: { default: { queued: 2 } } });
    held[0].response.end('old');
    expect((await Promise.all(responses)).map(({ text }) => text).sort()).toEqual(['new', 'new', 'old']);
  });

  it('changes nothing if an address file is bad', async () => {
    const gateway = await gatewayFor(echo);
    const rules = [{ match: { ip: { file: fileWith('nonsense', 'exits.txt') } }, cost: 2 }];
    expect(gateway.reload(() => parsePolicy({ upstream: gateway.upstreamUrl, limits: '0/s', rules }))).toBe(
      false,
    );
    expect((await send(gateway.url)).status).toBe(200);
  });

  it('says that it cannot move the port', async () => {
    const gateway = await gatewayFor(echo);
    gateway.reload(() => parsePolicy({ upstream: gateway.upstreamUrl, listen: 1 }));
    expect(gateway.logs).toContainEqual(expect.objectContaining({ msg: 'listen changes only at a restart' }));
  });
});
