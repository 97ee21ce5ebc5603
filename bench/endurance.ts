import { createHash, type Hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { withProgress } from '../dist/cli/output/progress.js';
import { formatCount } from '../dist/cli/output/table.js';
import type { Part } from './part.js';
import { policyFile, type Served, serve } from './serve.js';
import { resultOf, type Verdict } from './verdicts.js';

const GIGABYTE = 2 ** 30;
const BLOCK = 2 ** 18;
/** The policy's slots and its `queue.total`. */
const SLOTS = 16;
const WAITING = 10_000;

async function through<T>(
  backend: RequestListener,
  use: (pool: Pool, gateway: Served) => Promise<T>,
): Promise<T> {
  const server = createServer({ requestTimeout: 0 }, backend).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const gateway = await serve(
    policyFile('endurance'),
    `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  );
  const pool = new Pool(gateway.url);
  try {
    return await use(pool, gateway);
  } finally {
    await pool.destroy();
    await gateway.close();
    server.close().closeAllConnections();
  }
}

function* gigabyte(hash: Hash): Generator<Buffer> {
  for (let sent = 0; sent < GIGABYTE; sent += BLOCK) {
    const block = randomBytes(BLOCK);
    hash.update(block);
    yield block;
  }
}

/** Stalls for two seconds, and then reads with pauses, so that a proxy without back-pressure would have to hoard. */
async function digestSlowly(stream: AsyncIterable<Buffer>): Promise<string> {
  const hash = createHash('sha1');
  let chunks = 0;
  await sleep(2000);
  for await (const chunk of stream) {
    hash.update(chunk);
    if (++chunks % 64 === 0) await sleep(20);
  }
  return hash.digest('hex');
}

function transfer(): Promise<Verdict[]> {
  const [up, down] = [createHash('sha1'), createHash('sha1')];
  const backend: RequestListener = async (request, response) => {
    response.setHeader('x-digest', await digestSlowly(request));
    Readable.from(gigabyte(down)).pipe(response);
  };
  return through(backend, async (pool, gateway) => {
    const { headers, body } = await pool.request({
      method: 'PUT',
      path: '/',
      body: Readable.from(gigabyte(up)),
    });
    const intact =
      (await digestSlowly(body)) === down.digest('hex') && headers['x-digest'] === up.digest('hex');
    const { peak } = await gateway.memory();
    return [
      {
        scenario: 'transfer',
        target: '1 GiB up and down, intact',
        measured: intact ? 'intact' : 'damaged',
        met: intact,
      },
      {
        scenario: 'transfer',
        target: 'peak memory under 200 MB',
        measured: `${peak.toFixed(0)} MB`,
        met: peak < 200,
      },
    ];
  });
}

/** The backend stands still until the one request too many has been refused, which shows that the rest wait. */
function crowd(): Promise<Verdict[]> {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return through(
    (_, response) => opened.then(() => response.end()),
    async (pool, gateway) => {
      const statuses: Promise<number>[] = [];
      for (let i = 0; i <= SLOTS + WAITING; i++) {
        const response = pool.request({ method: 'GET', path: '/', headers: { 'x-key': `${i % 500}` } });
        statuses.push(
          response.then(({ statusCode, body }) => body.dump().then(() => statusCode)).catch(() => 0),
        );
        if (i % 200 === 0) await sleep(50);
      }
      const first = await Promise.race(statuses);
      open();
      const served = (await Promise.all(statuses)).filter((status) => status === 200).length;
      const { peak } = await gateway.memory();
      const measured = `${formatCount(served - SLOTS)} in ${peak.toFixed(0)} MB`;
      const met = first === 429 && served === SLOTS + WAITING;
      return [{ scenario: 'waiting', target: '10,000 held at once, then all served', measured, met }];
    },
  );
}

/** The default table of 100,000 is full after the first fifth of the keys. */
function oneOffKeys(): Promise<Verdict[]> {
  return through(
    (_, response) => response.end(),
    async (pool, gateway) => {
      const statusFor = async (key: string): Promise<number> => {
        const { statusCode, body } = await pool.request({
          method: 'GET',
          path: '/limited',
          headers: { 'x-key': key },
        });
        await body.dump();
        return statusCode;
      };
      let sent = 0;
      const heapAfter = async (keys: number): Promise<number> => {
        const caller = async (): Promise<void> => {
          while (sent < keys) await statusFor(`one-off-${sent++}`);
        };
        await Promise.all(Array.from({ length: 32 }, caller));
        return (await gateway.memory()).heap;
      };
      const before = [await statusFor('exhausted'), await statusFor('exhausted')];
      const [early, late] = [await heapAfter(200_000), await heapAfter(1_000_000)];
      const statuses = [...before, await statusFor('exhausted')].join(', ');
      const measured = `${early.toFixed(0)} MB, ${late.toFixed(0)} MB`;
      return [
        {
          scenario: 'keys',
          target: 'heap after 200,000 and 1,000,000 within 10%',
          measured,
          met: late < 1.1 * early,
        },
        {
          scenario: 'keys',
          target: 'an exhausted client is still refused',
          measured: statuses,
          met: statuses === '200, 429, 429',
        },
      ];
    },
  );
}

/** The gateway at the sizes that it must bear. */
export const endurance: Part = async () =>
  resultOf([
    ...(await withProgress('a gigabyte each way, to slow readers', 25_000, transfer)),
    ...(await withProgress('10,000 waiting requests', 8000, crowd)),
    ...(await withProgress('a million one-off keys', 120_000, oneOffKeys)),
  ]);
