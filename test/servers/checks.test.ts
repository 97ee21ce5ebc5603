import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { eventually, listen } from '../support/http.js';
import { gatewayOver } from './harness.js';

test('an interval too long for a timer gives one check, which closing the gateway ends', async () => {
  const sockets = [];
  const url = await listen(http.createServer(({ socket }) => sockets.push(socket)));
  const gateway = await gatewayOver([url], { health: { path: '/', every: '1000h' } });
  await eventually(() => expect(sockets).toHaveLength(1));
  await sleep(50);
  expect(sockets.map(({ closed }) => closed)).toEqual([false]);
  await gateway.close();
  await eventually(() => expect(sockets[0].closed).toBe(true));
});

test('checks name health.host, may take until health.timeout, and come one at a time', async () => {
  const checks = [];
  const url = await listen(http.createServer(({ headers }, response) => checks.push({ headers, response })));
  const health = { path: '/', host: 'site.example', every: '10ms', timeout: '10s', fall: 1 };
  const { logs } = await gatewayOver([url], { health });
  const causes = () => logs.filter(({ msg }) => msg === 'server is down').map(({ cause }) => cause);
  await eventually(() => expect(checks).toHaveLength(1));
  await sleep(60);
  expect(checks.map(({ headers }) => headers.host)).toEqual(['site.example']);
  checks[0].response.end();
  await eventually(() => expect(checks).toHaveLength(2));
  expect(causes()).toEqual([]);
  checks[1].response.writeHead(400).end();
  await eventually(() => expect(causes()).toEqual(['its health check fails: status 400']));
});

test('a check fails at a health.timeout that is shorter than its interval', async () => {
  const url = await listen(http.createServer(() => {}));
  const { logs } = await gatewayOver([url], { health: { path: '/', every: '1h', timeout: '20ms', fall: 1 } });
  await eventually(() => expect(logs.at(-1).cause).toBe('its health check fails: no answer within 20 ms'));
});
