import { execFile } from 'node:child_process';
import net from 'node:net';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { describe, expect, it, onTestFinished } from 'vitest';
import { redisStore } from '../../src/cluster/redis/index.js';
import { createScheduler } from '../../src/index.js';
import { parseRedisAddress } from '../../src/policy/redis-address.js';
import { ALGORITHMS } from '../core/limits-harness.js';
import { fairlane, fileWith, ROOT } from '../support/cli.js';
import { deadUrl, eventually, listen } from '../support/http.js';
import { startRedis } from '../support/redis.js';
import { outcomeOf, quietWarnings, schedulerOn } from './limits-harness.js';

/** What a module prints. It rejects if the process does not end by itself. */
async function printed(code) {
  const args = ['--input-type=module', '-e', code];
  return (await promisify(execFile)(process.execPath, args, { cwd: ROOT, timeout: 20_000 })).stdout.trim();
}

it('writes keys that have a version and an expiry, and no credential', async (context) => {
  const { url, client } = await startRedis(context);
  const limits = [...ALGORITHMS.map((algorithm) => ({ rate: '5/h', algorithm })), '1MB/h'];
  const scheduler = schedulerOn(
    url,
    { limits, capacity: { rate: 100 } },
    { prefix: 'app', shareCapacity: true },
  );
  const permit = await scheduler.acquire({ client: 'Bearer hunter2' });
  // A correction may find that its keys have gone.
  for (const key of await client.keys('*:cost:*')) await client.del(key);
  permit.release({ cost: 2, bytes: 10 });
  await outcomeOf(scheduler, { client: 'Bearer hunter3' });
  const keys = await client.keys('*');
  expect(keys).toHaveLength(5 + 4 + 1);
  for (const key of keys) {
    expect(key).toMatch(/^app:v1:(gateways|{[0-9a-f]{24}}:(cost|bytes):.+)$/);
    expect(await client.pttl(key)).toBeGreaterThan(0);
    expect(JSON.stringify(await client.hgetall(key))).not.toContain('hunter');
  }
});

it.for([
  {},
  { lazyConnect: true },
  { keyPrefix: 'mine:' },
  { protocol: 2 },
  { autoResendUnfulfilledCommands: false },
])('uses an ioredis client with %j, and leaves it as it was', async (options, context) => {
  const { port, client } = await startRedis(context);
  const own = new Redis(port, '127.0.0.1', options);
  onTestFinished(() => own.disconnect());
  const scheduler = schedulerOn(own, { limits: ['1/h'] }, { onError: 'refuse' });
  expect([await outcomeOf(scheduler), await outcomeOf(scheduler)]).toEqual(['served', 'limit']);
  await scheduler.close();
  expect([await own.ping(), own.listenerCount('error')]).toEqual(['PONG', 0]);
  expect(await client.keys('*')).toEqual([expect.stringMatching(`^${options.keyPrefix ?? ''}fairlane:v1:{`)]);
});

it('charges once through an ioredis client whose connection breaks before the answer', async (context) => {
  const { port, client } = await startRedis(context);
  let losesAnswer = false;
  const front = net.createServer((socket) => {
    const inner = net.connect(port, '127.0.0.1').on('error', () => {});
    let isCharge = false;
    socket.on('error', () => {}).on('close', () => inner.destroy());
    socket.on('data', (bytes) => {
      isCharge ||= losesAnswer && bytes.includes(':cost:');
      losesAnswer &&= !isCharge;
      inner.write(bytes);
    });
    inner.on('data', (bytes) => (isCharge ? socket.destroy() : socket.write(bytes)));
  });
  const own = new Redis(Number(new URL(await listen(front)).port), '127.0.0.1');
  onTestFinished(() => own.disconnect());
  quietWarnings();
  const scheduler = schedulerOn(own, { limits: ['9/8760h'] });
  await outcomeOf(scheduler);
  losesAnswer = true;
  await outcomeOf(scheduler);
  await eventually(() => expect(scheduler.stats().store.up).toBe(true));
  const [key] = await client.keys('*:cost:*');
  expect(Number(await client.hget(key, 'tokens'))).toBeCloseTo(7);
});

it('lets the process end after close, whatever has become of Redis', async (context) => {
  const [live, frozen] = [await startRedis(context), await startRedis(context)];
  frozen.child.kill('SIGSTOP');
  const dead = new URL(await deadUrl()).host;
  const stores = [
    [live.url, '1h'],
    [frozen.url, 100],
    [`redis://${dead}`, '1h'],
    [`redis+cluster://${dead}`, 100],
    [`redis+sentinel://${dead}/main`, 100],
  ];
  const code = `import { createScheduler } from 'fairlane';
    import { redisStore } from 'fairlane/redis';
    console.log(...await Promise.all(${JSON.stringify(stores)}.map(async ([url, deadline]) => {
      await createScheduler({}, { store: redisStore(url, { deadline }) }).close();
      const scheduler = createScheduler({ limits: ['9/h'] }, { store: redisStore(url, { deadline }) });
      await scheduler.run({ client: 'a' }, () => {});
      await scheduler.close();
      return scheduler.stats().store.up;
    })));`;
  expect(await printed(code)).toBe('true false false false false');
});

it('loads ioredis in a gateway only if it has a store', async () => {
  const dead = await deadUrl();
  const code = `import { createRequire } from 'node:module';
    import { startGateway } from './dist/gateway/server.js';
    import { parsePolicy } from './dist/policy/parse.js';
    for (const store of [undefined, { redis: '${dead.replace('http', 'redis')}' }]) {
      await (await startGateway(parsePolicy({ listen: 0, upstream: '${dead}', store }))).close();
      console.log(Object.keys(createRequire(process.cwd() + '/').cache).some((path) => path.includes('ioredis')));
    }`;
  expect(await printed(code)).toBe('false\ntrue');
});

describe('a URL', () => {
  const at = (host, port) => ({ host, port });

  it.each([
    ['redis://cache', { kind: 'standalone', nodes: [at('cache', 6379)], tls: false, db: 0, password: '' }],
    [
      'valkeys://u:p%2F@ss@[::1]:7/3',
      { nodes: [at('::1', 7)], tls: true, username: 'u', password: 'p/@ss', db: 3 },
    ],
    ['rediss+cluster://:p@a:1,b', { kind: 'cluster', tls: true, nodes: [at('a', 1), at('b', 6379)] }],
    [
      'redis+sentinel://a/m/2?sentinelPassword=s',
      { nodes: [at('a', 26379)], master: 'm', db: 2, sentinelPassword: 's' },
    ],
    [
      'redis+sentinel://a/m?sentinelUsername=u%26&sentinelPassword=s+',
      { sentinelUsername: 'u&', sentinelPassword: 's+' },
    ],
    [
      'redis+sentinel://a/m?sentinelPassword=s&sentinelUsername=u',
      { sentinelUsername: 'u', sentinelPassword: 's' },
    ],
  ])('%s is read', (url, address) => {
    expect(parseRedisAddress(url)).toMatchObject(address);
  });

  it.each([
    '',
    'cache:6379',
    'http://cache',
    'redis://',
    'redis://:6379',
    'redis://a:0',
    'redis://a:99999',
    'redis://a,b',
    'redis://a/one',
    'redis://a?db=1',
    'redis://:%zz@a',
    'redis+cluster://a/1',
    'redis+cluster://a,',
    'redis+sentinel://a',
    'redis+sentinel://a/m?sentinelUsername=u',
    'redis://a?sentinelUsername=u&sentinelPassword=s',
  ])('"%s" is refused', (url) => {
    expect(parseRedisAddress(url)).toBeUndefined();
  });

  it.each(['redis://:hunter/2@a', 'redis://a?password=hunter2', ':hunter2@a:6379'])(
    '%s is refused without its password',
    async (url) => {
      expect(() => redisStore(url)).toThrow(/^urlOrClient: expected a URL(?!.*hunter)/);
      const { code, stderr } = await fairlane(['check', '--config', fileWith(`store: { redis: "${url}" }`)]);
      expect([code, stderr]).toEqual([2, expect.stringMatching(/store\.redis: expected a URL/)]);
      expect(stderr).not.toContain('hunter');
    },
  );
});

it.each([
  [{ onError: 'open' }, /^onError: expected one of local, refuse/],
  [{ prefix: 'a{b}' }, /^prefix: expected a name/],
  [{ deadline: 0 }, /^deadline: expected/],
  [{ shareCapacity: 'often' }, /^shareCapacity: expected/],
  [{ shareCapacity: true, gateways: 0 }, /^gateways: expected a whole number from 1/],
  [{ gateways: 3 }, /^gateways: .*only with shareCapacity: true/],
  [{ shareCapacity: true, onError: 'refuse', gateways: 3 }, /^gateways: .*onError: local/],
  [{ prefx: 'a' }, /did you mean "prefix"/],
])('refuses the options %j', (options, message) => {
  expect(() => redisStore('redis://127.0.0.1', options)).toThrow(message);
});

it('refuses what is not a client or not a store, and a store in the wrong place', () => {
  expect(() => redisStore({ host: 'cache' })).toThrow('a URL or an ioredis client');
  expect(() => createScheduler({}, { store: 'redis://127.0.0.1' })).toThrow('redisStore(url)');
  expect(() => createScheduler({ store: { redis: 'redis://127.0.0.1' } })).toThrow('second argument');
});
