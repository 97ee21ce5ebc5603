import { readFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import tls from 'node:tls';
import { Redis } from 'ioredis';
import { expect, it, onTestFinished } from 'vitest';
import { tlsFor } from '../../src/cluster/redis/tls.js';
import { ALGORITHMS } from '../core/limits-harness.js';
import { certificateFor } from '../support/certificate.js';
import { fileWith, serve } from '../support/cli.js';
import { echo, eventually, listen, send } from '../support/http.js';
import { freePort, program, startServer } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { PATIENT } from './limits-harness.js';

const DOCS = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
const certificate = certificateFor('localhost');

/** The rules that the docs give a user. */
const rulesOf = (user) => new RegExp(`^ACL SETUSER ${user} (.+)$`, 'm').exec(DOCS)[1].split(' ');
const CLUSTER_RULES = /cluster also needs `(.+?)`/.exec(DOCS)[1].split(' ');

/** TLS in front of a port, as a hosting service has it: without the name in the handshake there is no certificate. */
async function frontOf(port) {
  const context = tls.createSecureContext(certificate);
  const SNICallback = (name, done) => done(null, name === 'localhost' ? context : undefined);
  const server = tls.createServer({ SNICallback }, (socket) => {
    const inner = net.connect(port, '127.0.0.1');
    socket.on('error', () => {}).on('close', () => inner.destroy());
    inner.on('error', () => {}).on('close', () => socket.destroy());
    socket.pipe(inner).pipe(socket);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  return server.address().port;
}

/** Runs a gateway through all that it asks of Redis, and expects that none of `servers` denied it anything. */
async function expectToWork(redis, servers) {
  const policy = {
    upstream: await listen(http.createServer(echo)),
    capacity: { concurrency: 4 },
    limits: ALGORITHMS.map((algorithm) => ({ rate: '2/87600h', algorithm })),
    store: { redis, onError: 'refuse', ...PATIENT },
  };
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: fileWith(certificate.cert, 'cert.pem') };
  const gateway = await serve(['--config', fileWith(JSON.stringify(policy), 'policy.json')], { env });
  expect(gateway.logs().filter(({ msg }) => msg.startsWith('the store'))).toEqual([]);
  const statuses = [];
  while (statuses.length < 3) statuses.push((await send(gateway.url)).status);
  expect(statuses).toEqual([200, 200, 429]);
  gateway.child.kill('SIGTERM');
  await eventually(() => expect(gateway.child.exitCode).toBe(0));
  for (const server of servers) expect(await server.call('ACL', 'LOG')).toEqual([]);
}

it("the docs' user has every command that the scripts and the connection call", () => {
  const source = ['scripts', 'balances-lua', 'connection']
    .map((name) => readFileSync(new URL(`../../src/cluster/redis/${name}.ts`, import.meta.url), 'utf8'))
    .join('\n');
  const calls = [
    ...source.matchAll(/redis\.(?:call\('(\w+)'|(?!on\b|off\b|\w*connect\b|call\b|defineCommand\b)(\w+)\()/g),
  ];
  const commands = calls.map(([, inLua, direct]) => `+${(inLua ?? direct).toLowerCase()}`);
  expect(commands).toEqual(expect.arrayContaining(['+hmget', '+hdel']));
  expect(rulesOf('fairlane')).toEqual(expect.arrayContaining([...commands, '+eval', '+evalsha']));
});

it('one server works by its name, with that user', async (context) => {
  const { client, port } = await startRedis(context);
  await client.acl('SETUSER', 'fairlane', ...rulesOf('fairlane'));
  await expectToWork(`rediss://fairlane:PASSWORD@localhost:${await frontOf(port)}/2`, [client]);
});

it.for(['hostname', 'ip'])('a cluster that gives out its nodes by %s works too', async (type, context) => {
  const options = ['--cluster-enabled', 'yes', '--cluster-port', `${await freePort()}`];
  const { client, port } = await startRedis(context, options);
  const front = await frontOf(port);
  const announced = { 'announce-ip': '127.0.0.1', 'announce-hostname': 'localhost', 'announce-port': front };
  for (const [name, value] of Object.entries({ ...announced, 'preferred-endpoint-type': type }))
    await client.config('SET', `cluster-${name}`, value);
  await client.cluster('ADDSLOTSRANGE', 0, 16_383);
  await client.acl('SETUSER', 'fairlane', ...rulesOf('fairlane'), ...CLUSTER_RULES);
  await eventually(async () => expect(await client.cluster('INFO')).toContain('cluster_state:ok'));
  await expectToWork(`rediss+cluster://fairlane:PASSWORD@localhost:${front}`, [client]);
});

it.for(['localhost', '127.0.0.1'])(
  'so do sentinels with a user, whose master is %s',
  async (host, context) => {
    const master = await startRedis(context);
    await master.client.acl('SETUSER', 'fairlane', ...rulesOf('fairlane'));
    const port = await freePort();
    const config = `port ${port}
    bind 127.0.0.1
    requirepass admin
    user watcher ${rulesOf('watcher').join(' ')}
    sentinel resolve-hostnames yes
    sentinel announce-hostnames yes
    sentinel monitor main ${host} ${await frontOf(master.port)} 1\n`;
    await startServer(
      program('redis-server', context),
      [fileWith(config, 'sentinel.conf'), '--sentinel'],
      port,
    );
    const sentinel = new Redis(port, '127.0.0.1', { password: 'admin' });
    onTestFinished(() => sentinel.disconnect());
    const login = 'sentinelUsername=watcher&sentinelPassword=PASSWORD';
    const url = `rediss+sentinel://fairlane:PASSWORD@localhost:${await frontOf(port)}/main?${login}`;
    await expectToWork(url, [master.client, sentinel]);
  },
);

it.each([
  ['b.example', 'b.example', 'DNS:b.example', true],
  ['b.example', 'b.example', 'DNS:a.example', false],
  ['10.0.0.1', 'a.example', 'DNS:a.example', true],
  ['10.0.0.1', 'a.example', 'IP Address:10.0.0.1', true],
  ['10.0.0.1', 'a.example', 'DNS:b.example, IP Address:10.0.0.2', false],
])('%s is greeted as %s, and a certificate for %s passes: %s', (host, name, subjectaltname, passes) => {
  const { servername, checkServerIdentity } = tlsFor(host, [{ host: 'a.example', port: 1 }]);
  const error = checkServerIdentity(servername, { subject: {}, subjectaltname });
  expect([servername, error === undefined]).toEqual([name, passes]);
});
