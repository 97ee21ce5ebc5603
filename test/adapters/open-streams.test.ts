import { describe, expect, test } from 'vitest';
import { FRONTS } from '../support/fronts.js';
import { connect, eventually, readAll, send } from '../support/http.js';
import { head } from '../support/wire.js';

const client = { key: 'header:x-user', group: 'header:x-org' };

describe.each(Object.entries(FRONTS))('%s, when maxStreams.total is reached', (_name, start) => {
  test('serves a fifth client at the expense of four that leave their uploads unfinished', async () => {
    const handled = [];
    const handler = async (request, response) => {
      handled.push(request.method);
      response.end(await readAll(request));
    };
    const { url, stats } = await start(handler, { client, maxStreams: { perClient: 5, total: 20 } });
    const get = async (user) => (await send(url, { headers: { 'x-user': user } })).status;
    const uploads = [];
    for (const user of ['a', 'b', 'c', 'd']) {
      for (let count = 0; count < 5; count++) {
        const upload = await connect(url);
        upload.socket.write(`${head('POST / HTTP/1.1', 'Host: a', `X-User: ${user}`, 'Content-Length: 2')}x`);
        uploads.push(upload);
      }
      await eventually(async () => expect(await get(user)).toBe(429));
    }
    const { refused } = stats().classes.default;

    expect(await get('e')).toBe(200);
    await eventually(() => expect(uploads.some(({ received }) => received !== '')).toBe(true));
    const evicted = uploads.findIndex(({ received }) => received !== '');
    expect(evicted).toBeGreaterThanOrEqual(15);
    expect(uploads[evicted].received).toMatch(/^HTTP\/1.1 503.*connection: close/is);

    for (const { socket } of uploads) socket.write('y');
    await eventually(() =>
      expect(uploads.filter(({ received }) => received.endsWith('xy'))).toHaveLength(19),
    );
    await uploads[evicted].closed;
    expect(handled.filter((method) => method === 'POST')).toHaveLength(19);
    await eventually(() => expect(stats().classes.default.refused).toBe(refused + 1));
  });

  test('ends the newest event stream of the largest group, and refuses only the largest holder', async () => {
    const ended = [];
    const handler = (request, response) => {
      response.on('close', () => ended.push(request.url));
      response.writeHead(200, { 'Content-Type': 'text/event-stream' }).write(': hi\n\n');
    };
    const { url } = await start(handler, { client, maxStreams: { total: 5 } });
    const open = async (org, user, number = 1) => {
      const stream = await connect(url);
      stream.socket.write(
        head(`GET /${user}${number} HTTP/1.1`, 'Host: a', `X-Org: ${org}`, `X-User: ${user}`),
      );
      await eventually(() => expect(stream.received).toMatch(/: hi|overloaded/));
      return stream;
    };
    for (const user of ['a', 'b']) await open('big', user);
    const newest = await open('big', 'c');
    for (const number of [1, 2]) await open('small', 'x', number);

    expect((await open('big', 'a', 2)).received).toMatch(/^HTTP\/1.1 503/);
    expect((await open('small', 'x', 3)).received).toContain(': hi');
    await newest.closed;
    await eventually(() => expect(ended).toEqual(['/c1']));
    expect((await open('small', 'x', 4)).received).toMatch(/^HTTP\/1.1 503/);
  });
});
