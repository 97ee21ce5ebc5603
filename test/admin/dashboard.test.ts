import Fastify from 'fastify';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import plugin from '../../src/adapters/fastify/index.js';
import admin from '../../src/admin/index.js';
import { createScheduler } from '../../src/index.js';
import { open, settles, shows } from '../support/browser.js';
import { gatewayFor, send } from '../support/http.js';

const POLICY = {
  admin: { listen: 0 },
  client: { key: ['header:x-client'] },
  classes: { paid: { weight: 3 } },
  rules: [{ match: { header: { 'x-client': 'acme' } }, class: 'paid' }],
};

const gatewayWith = (policy = {}) =>
  gatewayFor((_request, response) => setTimeout(() => response.end(), 10), { ...POLICY, ...policy });
const weightOf = (page, name, role = 'textbox') => page.getByRole(role, { name: `Weight of ${name}` });
const rowOf = (page, name) => page.locator('#classes tr', { hasText: name });

/** Keeps eight requests open. Being closed-loop, it fills a queue on a machine of any speed. */
function press(url, client) {
  let pressing = true;
  const loop = async () => {
    while (pressing) await send(url, { headers: { 'x-client': client } });
  };
  const loops = Promise.all(Array.from({ length: 8 }, loop));
  onTestFinished(() => {
    pressing = false;
    return loops;
  });
}

describe('the dashboard', { timeout: 120_000 }, () => {
  test("shows a class's priority and reserve, and a client's groups as text", async (context) => {
    const gateway = await gatewayWith({
      capacity: { concurrency: 2 },
      client: { ...POLICY.client, group: ['network', 'header:x-org'] },
      classes: { paid: { priority: 1, capacity: { reserve: 1 } } },
    });
    const page = await open(context, gateway.adminUrl);
    await send(gateway.url, { headers: { 'x-client': 'acme', 'x-org': '<b>org</b>' } });
    await shows(page, '#classes tr:has-text("paid") .terms', 'priority 1, 1 slot reserved');
    await shows(page, '#top .group', 'in 127.0.0.0/24 › <b>org</b>');
    for (const name of ['127.0.0.0/24', '<b>org</b>'])
      await page.getByRole('button', { name, expanded: false }).click();
    expect(await page.locator('#groups .key').allInnerTexts()).toEqual([
      '127.0.0.0/24',
      '<b>org</b>',
      'acme',
    ]);
  });

  test('says why an automatic cap is what it is', async (context) => {
    const gateway = await gatewayWith({ capacity: { concurrency: 'auto' } });
    const page = await open(context, gateway.adminUrl);
    await shows(page, '#backend .detail', 'The automatic cap is 32: nothing is known yet');
  });

  test('a weight acts at once, the shares follow, and it is offered as YAML', async (context) => {
    const gateway = await gatewayWith({ capacity: { concurrency: 1 } });
    const page = await open(context, gateway.adminUrl, {
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    press(gateway.url, 'acme');
    press(gateway.url, 'other');
    const paidGets = (due) =>
      settles(async () => {
        const row = rowOf(page, 'paid');
        expect(await row.locator('.due').innerText()).toBe(`${due}%`);
        expect(Math.abs(Number.parseInt(await row.locator('.share').innerText(), 10) - due)).toBeLessThan(5);
      });
    await paidGets(75);
    expect(await page.isVisible('#drift')).toBe(false);
    expect(await page.isVisible('#playground')).toBe(false);
    await shows(page, '#top tr:has-text("acme") .queued', /^[1-8]$/);

    await weightOf(page, 'paid').fill('0.25');
    await page.keyboard.press('Enter');
    await paidGets(20);
    await page.click('#copy');
    await shows(page, '#copy', 'Copied');
    expect(parse(await page.evaluate('navigator.clipboard.readText()'))).toEqual({
      classes: { paid: { weight: 0.25 } },
    });

    await page.click('#revert');
    await page.waitForSelector('#drift', { state: 'hidden' });
    expect(gateway.stats().classes.paid.weight).toBe(3);
  });

  test('the slider works by keyboard, a bad weight is not sent, and a reload shows', async (context) => {
    const gateway = await gatewayWith();
    const page = await open(context, gateway.adminUrl);
    for (let step = 0; step < 4; step++) await weightOf(page, 'paid', 'slider').press('ArrowRight');
    await shows(page, '#drift pre', 'weight: 8');

    const field = weightOf(page, 'paid');
    const type = async (text, key) => {
      await field.fill('');
      await field.pressSequentially(text);
      await field.press(key);
    };
    for (const [text, reason] of [
      ['1/2', 'Type a number'],
      ['0', 'more than 0'],
    ]) {
      await type(text, 'Tab');
      await page.waitForResponse(/stats/);
      await shows(page, '#classes tr:has-text("paid") .objection', reason);
    }
    await type('77', 'Escape');
    await page.click('h1');
    await page.waitForResponse(/stats/);
    expect([await field.inputValue(), gateway.stats().classes.paid.weight]).toEqual(['8', 8]);
    expect(await rowOf(page, 'paid').locator('.objection').innerText()).toBe('');
    await type('0,5', 'Enter');
    await shows(page, '#drift pre', 'weight: 0.5');

    gateway.reload(() => gateway.policy());
    await settles(async () => expect(await weightOf(page, 'paid').inputValue()).toBe('3'));
  });

  test('a key and a User-Agent made of HTML appear as text, and fit a phone', async (context) => {
    const gateway = await gatewayWith({ limits: ['1/h'] });
    const html = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;
    const headers = { 'user-agent': html, 'x-client': '<u>key</u>' };
    for (const status of [200, 429]) expect((await send(gateway.url, { headers })).status).toBe(status);
    const page = await open(context, gateway.adminUrl, { viewport: { width: 360, height: 700 } });
    for (const table of ['#top', '#limited']) {
      expect(await page.textContent(`${table} .agent`)).toBe(html);
      expect(await page.textContent(`${table} .name`)).toBe('<u>key</u>');
    }
    await shows(page, '#limited .returns', /^(59|60) min$/);
    expect(await page.locator('main img, main script, main u').count()).toBe(0);
    expect(await page.title()).toBe('fairlane');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  });

  test('a change while the gateway hangs keeps the focus, and its notice clears', async (context) => {
    const gateway = await gatewayWith();
    const page = await open(context, gateway.adminUrl);
    await weightOf(page, 'paid').fill('7');
    await page.route('**/api/**', () => {});
    await page.keyboard.press('Enter');
    await shows(page, '#failed', 'not confirmed');
    await shows(page, '#state', 'Connection lost');
    // A gateway that goes on reads the change that was waiting in its socket.
    await send(`${gateway.adminUrl}/api/classes/paid`, { method: 'PATCH', body: '{"weight":7}' });
    await page.unrouteAll();
    await page.waitForSelector('#failed', { state: 'hidden' });
    expect(await page.locator('input:focus').inputValue()).toBe('7');
  });

  test('a backend that is gone is the first thing on the page', async (context) => {
    const backend = Fastify();
    const gateway = await gatewayWith({ upstream: await backend.listen({ host: '127.0.0.1', port: 0 }) });
    await backend.close();
    const page = await open(context, gateway.adminUrl);
    await settles(async () => {
      await send(gateway.url);
      expect(await page.locator('.verdict').first().innerText()).toMatch(/Failing: 100%.*cannot reach it/s);
    });
    await shows(page, '#harm .headline', 'Clients in default');
    await shows(page, '#classes', /\/s fail;/);
  });

  test("an application's errors are failures", async (context) => {
    const app = Fastify({ forceCloseConnections: true });
    onTestFinished(() => app.close());
    await app.register(plugin, {});
    await app.register(admin, { scheduler: app.fairlane, prefix: '/ops' });
    app.get('/', () => Promise.reject(new Error('no database')));
    const url = await app.listen({ host: '127.0.0.1', port: 0 });
    const page = await open(context, `${url}/ops`);
    await settles(async () => {
      await send(url);
      expect(await page.innerText('#backend')).toMatch(/Failing: 100%.*get a 500/s);
    });
  });

  test('asks for the token, and keeps it out of URLs', async (context) => {
    const gateway = await gatewayWith({ admin: { listen: 0, token: 'open-sesame' } });
    const page = await open(context, gateway.adminUrl);
    const urls = [];
    page.on('request', (request) => urls.push(request.url()));
    const enter = async (token) => {
      await page.getByLabel('Admin token').fill(token);
      await page.keyboard.press('Enter');
    };
    await enter('wrong');
    await shows(page, '#wrong-token', 'not accepted');
    expect(await page.isVisible('main')).toBe(false);
    await enter('open-sesame');
    await shows(page, '#state', 'Live');
    await page.reload();
    await weightOf(page, 'paid', 'slider').press('ArrowLeft');
    await shows(page, '#drift pre', 'weight: 2');
    expect(urls.join()).not.toContain('sesame');
  });

  test('says when the connection is lost, and that the gateway has restarted', async (context) => {
    const gateway = await gatewayWith();
    await send(gateway.url);
    const page = await open(context, gateway.adminUrl);
    await shows(page, '#state', 'Live');
    await gateway.close();
    await shows(page, '#lost', /did not answer\. The figures below are from \d\d:/);

    await gatewayWith({ admin: { listen: new URL(gateway.adminUrl).host }, dryRun: true });
    await shows(page, '#restarted', 'The gateway restarted');
    await shows(page, '#backend .headline', /^0\/s served$/);
    expect(await page.isVisible('#lost')).toBe(false);
    expect(await page.isVisible('#dry-run')).toBe(true);
  });

  test.for(['/ops/lanes', '/ops/lanes/'])('works in an app, at %s', async (path, context) => {
    const scheduler = createScheduler({ classes: { paid: { weight: 3 } } });
    const app = Fastify({ forceCloseConnections: true }).register(admin, { scheduler, prefix: '/ops/lanes' });
    onTestFinished(() => app.close());
    const page = await open(context, (await app.listen({ host: '127.0.0.1', port: 0 })) + path);
    await weightOf(page, 'paid', 'slider').press('ArrowRight');
    await settles(() => expect(scheduler.stats().classes.paid.weight).toBe(4));
  });

  test("comes with a strict security policy and uPlot's licence", async () => {
    const { headers, text } = await send((await gatewayWith()).adminUrl);
    expect(headers['content-security-policy']).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
    expect(headers['content-security-policy']).not.toContain('unsafe');
    expect(text).toMatch(/Includes uPlot.*Permission is hereby granted/s);
  });
});
