import { Redis } from 'ioredis';
import { onTestFinished } from 'vitest';
import { scratch } from './cli.js';
import { freePort, program, startServer } from './programs.js';

/** A real redis-server until the test ends. `client` is for looking in; `restart` brings it back empty. */
export async function startRedis(context, args = []) {
  const path = program('redis-server', context);
  const port = await freePort();
  const options = ['--port', `${port}`, '--bind', '127.0.0.1', '--save', '', '--dir', scratch(), ...args];
  const client = new Redis(port, '127.0.0.1', {
    lazyConnect: true,
    retryStrategy: () => 20,
    autoResendUnfulfilledCommands: false,
  }).on('error', () => {});
  onTestFinished(() => client.disconnect());
  const redis = {
    port,
    url: `redis://127.0.0.1:${port}`,
    client,
    child: await startServer(path, options, port),
    async restart() {
      redis.child = await startServer(path, options, port);
    },
  };
  return redis;
}
