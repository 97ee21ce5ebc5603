import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { classesText } from '../../src/cli/output/report.js';
import { ruleId } from '../../src/http/rule-limits.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { replay } from '../../src/sim/replay.js';
import { fileWith } from '../support/cli.js';
import { eventually, gatewayFor, send } from '../support/http.js';
import { bearer, inSeconds, signWithSecret } from '../support/tokens.js';

const SECRET = 'a secret that is long enough for HS256';
const START = Date.UTC(2025, 0, 29);

function run(lines, policy, slots = Infinity) {
  const file = fileWith(lines.map((line) => JSON.stringify(line)).join('\n'), 'access.log');
  const backend = { slots, backlog: Infinity };
  return replay([file], parsePolicy(policy, 'file'), { backend, speed: 1, seed: 1 });
}

describe('a real overload, replayed under the policy that logged it', () => {
  /** Name, plan, requests a second and path. Together they ask for about four times what the backend can do. */
  const CLIENTS = [
    ['ada', 'paid', 70, '/report'],
    ['bob', 'paid', 4, '/item'],
    ['cy', 'free', 45, '/report'],
    ['di', 'free', 28, '/item'],
    ['ed', 'free', 3, '/item'],
    ['flo', 'trial', 10, '/item'],
  ];
  const SECONDS = 4;
  const backend = (request, response) =>
    setTimeout(() => response.end(), request.url === '/report' ? 120 : 60);
  const SOURCES = {
    header: { client: { key: ['header:x-user'] } },
    claim: { client: { key: ['claim:sub'] }, jwt: { secret: SECRET } },
  };

  test.each(['header', 'claim'])('with classes from a %s', { timeout: 30_000 }, async (source) => {
    const policy = {
      ...SOURCES[source],
      capacity: { concurrency: 4 },
      queue: { maxWait: '500ms' },
      classes: { paid: { weight: 3 }, free: {}, trial: {} },
      rules: [
        { match: { [source]: { plan: 'paid' } }, class: 'paid' },
        { match: { [source]: { plan: 'free' } }, class: 'free' },
        { match: { [source]: { plan: 'trial' } }, class: 'trial', limits: [{ rate: '4/s', burst: 2 }] },
      ],
    };
    const gateway = await gatewayFor(backend, { ...policy, accessLog: true });
    const agent = new http.Agent({ keepAlive: true });
    onTestFinished(() => agent.destroy());
    const answers = await Promise.all(
      CLIENTS.map(async ([sub, plan, rate, path]) => {
        const token = await signWithSecret(SECRET, { sub, plan, exp: inSeconds(600) });
        const headers = source === 'claim' ? bearer(token) : { 'x-user': sub, plan };
        const ask = (_, n) =>
          sleep((1000 * n) / rate).then(() => send(gateway.url + path, { headers, agent }));
        return Promise.all(Array.from({ length: rate * SECONDS }, ask));
      }),
    );
    const logged = () => gateway.logs.filter(({ msg }) => msg === 'request');
    await eventually(() => expect(logged()).toHaveLength(answers.flat().length));
    const worst = CLIENTS.map(([name], index) => ({
      name,
      refused: answers[index].filter(({ status }) => status !== 200).length,
    })).sort((a, b) => b.refused - a.refused);
    expect(worst[2].refused).toBeGreaterThan(30);

    const asReleased = logged().map(({ rules, ruleIds, standing, ...line }) => line);
    for (const lines of [logged(), asReleased]) {
      const report = await run(lines, policy, 4);
      for (const name of ['paid', 'free', 'trial']) {
        const real = lines.filter((line) => line.class === name);
        const share = real.filter(({ outcome }) => outcome === 'served').length / real.length;
        const { sent, served } = report.classes[name];
        expect(sent).toBe(real.length);
        expect(Math.abs(served / sent - share)).toBeLessThan(0.05);
      }
      const named = report.clients.slice(0, 3).map(({ client }) => client.split('=')[1]);
      expect(named).toEqual(worst.slice(0, 3).map(({ name }) => name));
      expect(report.lacking).toEqual([]);
    }
  });
});

describe('a line of the gateway', () => {
  const line = (second, fields) => ({
    msg: 'request',
    time: START + second * 1000 + 1,
    client: '192.0.2.1',
    ip: '192.0.2.1',
    class: 'default',
    cost: 1,
    method: 'GET',
    path: '/',
    outcome: 'served',
    status: 200,
    work: 20,
    duration: 0,
    ...fields,
  });
  const paid = { match: { header: { plan: 'paid' } }, class: 'paid' };
  const idOf = (rule) => ruleId(parsePolicy({ classes: { paid: {} }, rules: [rule] }, 'file').rules[0]);
  const tableOf = (report) => classesText(report, (_, text) => text);

  test('that was refused gets the work of its own kind, and the table says so', async () => {
    const report = await run(
      [
        line(0, { path: '/export/1', work: 900 }),
        line(1, { path: '/item/1' }),
        line(2, { path: '/export/2', outcome: 'limit', status: 429, work: 0 }),
      ],
      { classes: { slow: {} }, rules: [{ match: { path: '/export/2' }, class: 'slow' }] },
    );
    expect(report.classes.slow.p50).toBeGreaterThan(850);
    expect(tableOf(report)).toMatch(/^slow .* work 100%\nAssumed work: never served/m);
  });

  test('keeps a rule that has moved or sets something else, and obeys a new one before it', async () => {
    const logged = { class: 'paid', ruleIds: [idOf(paid)] };
    const report = await run(
      [line(0, logged), line(1, { ...logged, path: '/a' }), line(2, { ruleIds: [] })],
      {
        classes: { gold: {}, a: {} },
        rules: [
          { match: { path: '/a' }, class: 'a' },
          { ...paid, class: 'gold' },
        ],
      },
    );
    expect(report.classes).toMatchObject({ gold: { sent: 1 }, a: { sent: 1 }, default: { sent: 1 } });
    expect(tableOf(report)).not.toMatch(/assumed/i);
  });

  test('keeps its class and cost where the match has been edited', async () => {
    const report = await run(
      [line(0, { class: 'paid', ruleIds: [idOf(paid)] }), line(1, { cost: 3, ruleIds: ['gone'] })],
      {
        classes: { paid: {} },
        rules: [
          { match: { header: { plan: ['paid', 'gold'] } }, class: 'paid' },
          { match: { query: { all: true } }, cost: 3 },
        ],
      },
    );
    expect(report.classes.paid).toMatchObject({ sent: 1, share: 0.25, assumed: { rules: 1 } });
  });

  test('is not denied for lack of a header that the log does not keep, and the table names the header', async () => {
    const report = await run([line(0, { ruleIds: [] })], {
      rules: [{ match: { header: { 'x-a': false } }, deny: 403 }],
    });
    expect(report.classes.default.served).toBe(1);
    expect(tableOf(report)).toContain('the header x-a');
  });

  test('has the standing that its client had before the log began', async () => {
    const report = await run(
      ['newcomer', 'known', 'regular'].map((standing, n) => line(n, { standing, ip: `192.0.2.${n}` })),
      {
        classes: { fresh: {}, regulars: {} },
        rules: [
          { match: { newcomer: true }, class: 'fresh' },
          { match: { regular: true }, class: 'regulars' },
        ],
      },
    );
    expect(report.classes).toMatchObject({ fresh: { sent: 1 }, default: { sent: 1 }, regulars: { sent: 1 } });
  });

  test('whose client left the queue gives up again, unless its answer comes sooner', async () => {
    const lines = [line(0, { work: 3000 }), line(5, { outcome: 'abandoned', work: 0, duration: 4000 })];
    const under = async (concurrency) => (await run(lines, { capacity: { concurrency } })).classes.default;
    expect(await under(1)).toMatchObject({ served: 1, gaveUp: 1 });
    expect(await under(2)).toMatchObject({ served: 2, gaveUp: 0 });
  });
});
