import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { connect, eventually, send } from '../support/http.js';
import { gatewayWithAdmin, libraryWithAdmin } from './harness.js';

const namesOf = (rows) => rows.map(({ client }) => client);

describe('/api/clients', () => {
  it('lists the heaviest first, with their shares and queues', async () => {
    const { clock, run, clients } = await libraryWithAdmin({
      capacity: { concurrency: 1 },
      classes: { paid: { weight: 3 } },
    });
    run({ client: 'small' }, 50);
    run({ client: 'big', class: 'paid' }, 50);
    await clock.advance(400);
    const [big, small] = await clients();
    expect(big).toMatchObject({ client: 'big', class: 'paid', userAgent: null, refused: 0, limited: false });
    expect([big.share, small.share]).toEqual([expect.closeTo(0.75, 1), expect.closeTo(0.25, 1)]);
    expect([big.queued + small.queued, big.running + small.running]).toEqual([59, 1]);
  });

  it.each([
    ['cost', 0.9],
    ['time', 0.25],
  ])('measures a share as fairness: %s does', async (fairness, share) => {
    const { clock, run, clients } = await libraryWithAdmin({ fairness });
    run({ client: 'costly', cost: 9 }, 1, 10);
    run({ client: 'slow' }, 1, 30);
    await clock.advance(30);
    expect((await clients()).find(({ client }) => client === 'costly').share).toBeCloseTo(share);
  });

  it("gives the groups of a client's latest request", async () => {
    const { run, clients } = await libraryWithAdmin();
    run({ client: 'ada', group: ['acme', 'web'] });
    expect(await clients()).toMatchObject([{ client: 'ada', group: ['acme', 'web'] }]);
    run({ client: 'ada' });
    expect(await clients()).toMatchObject([{ client: 'ada', group: [] }]);
  });

  it('gives the recent rate, and lets go of a client that has stopped', async () => {
    const { clock, run, clients } = await libraryWithAdmin();
    for (let i = 0; i < 300; i++) {
      run({ client: 'steady' }, 2);
      await clock.advance(100);
    }
    expect((await clients())[0].rate).toBeCloseTo(20, 0);
    await clock.advance(120_000);
    expect(await clients()).toEqual([]);
  });

  it('lists a client as limited for just as long as it is', async () => {
    const { clock, run, clients } = await libraryWithAdmin({ limits: [{ rate: '1/h', name: 'hourly' }] });
    run({ client: 'greedy' }, 4);
    run({ client: 'modest' });
    await clock.advance(1000);
    expect(await clients('?limited=true')).toMatchObject([
      { client: 'greedy', refused: 3, limited: true, retryAfterMs: 3_599_000, reason: 'limit hourly' },
    ]);
    expect(namesOf(await clients('?limited=false'))).toEqual(['modest']);
    await clock.advance(3_598_999);
    expect(await clients()).toMatchObject([{ client: 'greedy', retryAfterMs: 1 }]);
    await clock.advance(1);
    expect(await clients('?limited=true')).toEqual([]);
  });

  it('stops calling a client limited once a refund has let it in again', async () => {
    const { clock, scheduler, run, clients } = await libraryWithAdmin({
      limits: [{ rate: '1/h', refund: [304] }],
    });
    const permit = await scheduler.acquire({ client: 'a' });
    run({ client: 'a' });
    permit.release({ status: 304 });
    await clock.advance(1);
    run({ client: 'a' });
    await clock.advance(10);
    expect(await clients()).toMatchObject([{ refused: 1, limited: false, retryAfterMs: 0, reason: null }]);
  });

  it('gives the first `top`', async () => {
    const { clock, run, clients } = await libraryWithAdmin();
    for (let i = 1; i <= 30; i++) run({ client: `c${i}` }, i);
    await clock.advance(10);
    expect(await clients()).toHaveLength(20);
    expect(namesOf(await clients('?top=2'))).toEqual(['c30', 'c29']);
  });

  it.each(['top=0', 'top=501', 'top=1.5', 'top=x', 'top=', 'top=1&top=2', 'limited=yes', 'limited'])(
    'refuses ?%s',
    async (query) => {
      const response = await (await libraryWithAdmin()).app.inject(`/api/clients?${query}`);
      expect(response.statusCode).toBe(400);
      expect(response.json().detail).toMatch(/^(top|limited): expected/);
    },
  );

  it('finds who stands out among 100,000 clients, within the same bound on work as among 10,000', async () => {
    const { scheduler, run, clients } = await libraryWithAdmin({
      client: { max: 200_000 },
      classes: { tight: { limits: ['1/h'] } },
    });
    const { engine } = scheduler;
    const visit = (key, cost = 1) => engine.end(engine.submit(key, engine.classes.default, cost));
    onTestFinished(() => vi.restoreAllMocks());
    // Ranking a client fades its sums, so the calls of Math.exp count the clients that were ranked.
    const workWith = async (known) => {
      while (engine.clients.size < known) visit(`one-off-${engine.clients.size}`);
      const exp = vi.spyOn(Math, 'exp');
      const rows = await clients();
      const work = exp.mock.calls.length;
      exp.mockRestore();
      expect(rows[0].client).toBe('heavy');
      expect(rows.find(({ limited }) => limited).client).toBe('greedy');
      return work;
    };
    visit('heavy', 1000);
    run({ client: 'greedy', class: 'tight' }, 2);
    for (const known of [10_000, 100_000]) {
      const work = await workWith(known);
      expect(work).toBeGreaterThan(0);
      expect(work).toBeLessThan(10_000);
    }
  });
});

describe("the gateway's /api/clients", () => {
  it('gives the class and the start of the User-Agent, as text', async () => {
    const { url, ask } = await gatewayWithAdmin({
      classes: { bots: {} },
      rules: [{ match: { userAgent: 'script' }, class: 'bots' }],
    });
    const userAgent = `<script>"\\</script>${'x'.repeat(500)}`;
    await send(url, { headers: { 'user-agent': userAgent } });
    const { json, headers } = await ask('/api/clients');
    expect(json().clients).toMatchObject([
      { client: '127.0.0.1', class: 'bots', userAgent: userAgent.slice(0, 200) },
    ]);
    expect(headers).toMatchObject({
      'content-type': 'application/json; charset=utf-8',
      'x-content-type-options': 'nosniff',
    });
  });

  it('lists a client that is refused for too many streams', async () => {
    const { url, ask, stats } = await gatewayWithAdmin({ maxStreams: { perClient: 1 } });
    (await connect(url)).socket.write('POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n');
    await eventually(() => expect(stats().streams).toBe(1));
    expect((await send(url, { headers: { 'user-agent': 'hoarder' } })).status).toBe(429);
    expect((await ask('/api/clients')).json().clients).toMatchObject([
      { client: '127.0.0.1', class: 'default', userAgent: 'hoarder', refused: 1, queued: 0 },
    ]);
  });
});
