import { describe, expect, it } from 'vitest';
import { starterPolicy } from '../../src/config/starter.js';
import { Rules } from '../../src/http/rules.js';
import { parsePolicy } from '../../src/policy/parse.js';
import { alternativesTo } from '../../src/sim/alternatives.js';
import { parseJson } from '../../src/sim/logs/json.js';
import { Requests } from '../../src/sim/logs/requests.js';
import { replay } from '../../src/sim/replay.js';
import { renderPage } from '../../src/sim/report/page.js';
import { parseScenario } from '../../src/sim/scenario.js';
import { simulate } from '../../src/sim/simulate.js';
import { fairlane, fileWith } from '../support/cli.js';

const scenarioOf = (...clients) =>
  parseScenario({ duration: '60s', warmUp: '10s', backend: { slots: 2 }, clients }, 'file');

function policyWith(challenge) {
  const policy = starterPolicy();
  policy.capacity.concurrency = 2;
  return { ...policy, challenge: parsePolicy({ challenge }).challenge };
}
const run = (challenge, ...clients) => simulate(scenarioOf(...clients), policyWith(challenge));

const swarm = { name: 'swarm', browser: true, rotate: 2000, networks: 500, rate: '100/s', work: '100ms' };
const visitors = {
  name: 'visitors',
  browser: true,
  solve: '500ms',
  count: 4,
  networks: 4,
  concurrency: 1,
  think: '2s',
  work: '100ms',
  start: '20s',
};

describe('a scenario under a challenge', () => {
  it('lets in the visitors who solve it, each once', () => {
    const report = run(true, swarm, visitors);
    const { groups, classes } = report;
    expect(groups.swarm.challenged).toBeGreaterThan(groups.swarm.sent / 2);
    expect(groups.swarm.solved).toBe(0);
    expect(groups.visitors).toMatchObject({ challenged: 4, solved: 4, refused: 4 });
    expect(groups.visitors.p50).toBeLessThan(500);
    expect(classes.default.challenged).toBe(0);
    expect(renderPage({ title: '', notes: [], runs: [{ name: '', report }] })).toContain('<th>solved</th>');

    const without = run(false, swarm, visitors).groups.visitors;
    expect(without).not.toHaveProperty('challenged');
    expect(without.served).toBeLessThan(groups.visitors.served / 2);
  });

  it('challenges nobody without a swarm, and no program', () => {
    expect(run(true, visitors).groups.visitors).toMatchObject({ challenged: 0, refused: 0 });
    expect(run(true, { ...swarm, browser: false }).groups.swarm.challenged).toBe(0);
  });

  it('gives a copied pass one share', () => {
    const busy = { ...visitors, count: 1, concurrency: 8, think: '0s', start: '0s' };
    const { groups } = run(true, { ...swarm, copyPass: true }, busy);
    expect(groups.swarm.challenged).toBe(0);
    expect(groups.swarm.share).toBeCloseTo(0.5, 1);
  });

  it('slows a solver in few networks, and bounds it by its solvers', () => {
    const solver = { ...swarm, rotate: true, solve: '100ms', solvers: 1 };
    const solved = (more) => run({ after: 0 }, { ...solver, ...more }).groups.swarm.solved;
    const spread = solved({ networks: 100_000 });
    expect(spread).toBeGreaterThan(400);
    expect(spread).toBeLessThan(550);
    expect(solved({ networks: 1 })).toBeLessThan(spread / 10);
  });

  it('lets a pass expire in virtual time', () => {
    const one = { ...visitors, count: 1, solve: '10ms', think: '1s' };
    const policy = policyWith({ after: 0, ttl: '15s' });
    policy.client.newFor = 3_600_000;
    expect(simulate(scenarioOf(one), policy).groups.visitors.solved).toBe(3);
  });

  it('is compared with alternatives that have none', () => {
    const policies = alternativesTo(policyWith(true), scenarioOf(swarm)).map(
      ({ policy }) => policy.challenge,
    );
    expect(policies).toEqual([false, false, false, false]);
  });

  it.each([
    [{ solve: '1s' }, /solve: has no effect without browser/],
    [{ solvers: 1 }, /solvers: has no effect without solve/],
    [{ browser: true, solve: '1s', copyPass: true }, /no effect with copyPass/],
    [{ networks: 2, request: { ip: '192.0.2.1' } }, /either this or request.ip/],
  ])('refuses %j', (keys, message) => {
    expect(() => scenarioOf({ name: 'a', rate: '1/s', ...keys })).toThrow(message);
  });

  it('has columns for it in the terminal', async () => {
    const scenario = fileWith(
      '{ duration: 5s, clients: [{ name: a, concurrency: 1, browser: true, solve: 1s }] }',
    );
    const { stdout } = await fairlane(['simulate', scenario, '-c', fileWith('challenge: { after: 0s }')]);
    expect(stdout).toMatch(/refused +challenged +solved/);
    expect(stdout).toMatch(/^a +\S+ +\S+ +1 +1 +1 +0 /m);
  });
});

describe("a replay of fairlane's own log", () => {
  const line = (fields) =>
    JSON.stringify({
      time: 1.7e12,
      msg: 'request',
      client: '198.51.100.7',
      ip: '198.51.100.7',
      method: 'GET',
      path: '/',
      userAgent: 'Mozilla/5.0 Firefox/140.0',
      outcome: 'served',
      ...fields,
    });
  const group = ['header:x-org=acme', '192.0.0.0/16', '192.0.2.0/24', 'pass=abc'];
  const policy = (challenge) =>
    parsePolicy({
      challenge,
      client: { group: 'header:x-org' },
      classes: { holders: {} },
      rules: [{ match: { pass: true }, class: 'holders' }],
    });

  it("skips the challenge's routes, keeps passes, and says what it assumes", async () => {
    const lines = [
      { outcome: 'challenged' },
      { outcome: 'answered', path: '/.fairlane/puzzle' },
      { outcome: 'invalid', path: '/.fairlane/pass' },
      { group },
    ];
    const file = fileWith(lines.map(line).join('\n'), 'access.log');
    const settings = { backend: { slots: Infinity, backlog: Infinity }, speed: 1, seed: 1 };
    const report = await replay([file], policy({ after: 0 }), settings);
    expect(report).toMatchObject({
      skipped: 2,
      classes: { default: { sent: 1, challenged: 1 }, holders: { served: 1 } },
    });
    expect(report.notices).toContainEqual(expect.stringContaining('Nobody solves the challenge'));
    expect((await replay([file], policy(false), settings)).classes.default.served).toBe(2);
  });

  it('puts a holder in the groups that it had, wherever it has moved', () => {
    const { incoming } = new Requests(policy(true), 1).from(parseJson(line({ group }), undefined));
    const history = { isNew: () => false, isRegular: () => false };
    expect(new Rules(policy(true)).apply(incoming, history).group).toEqual(group);
  });
});
