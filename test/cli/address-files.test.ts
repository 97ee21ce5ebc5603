import { renameSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { dirname } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { fileWith, serve } from '../support/cli.js';
import { echo, eventually, listen, send } from '../support/http.js';

const addresses = (count) =>
  Array.from({ length: count }, (_, n) => `10.${n >> 16}.${(n >> 8) & 255}.${n & 255}\n`).join('');
const patiently = (check) => vi.waitFor(check, { timeout: 100_000, interval: 20 });

/** Clients that the file lists are exempt from a limit that this client has used up. */
async function gatewayWith(content) {
  const upstream = await listen(http.createServer(echo));
  const policyFor = (file) =>
    `upstream: ${upstream}\nlimits: [1/h]\nrules: [{ match: { ip: { file: ${file} } }, exempt: true }]`;
  const list = fileWith(content, 'list.txt');
  const config = fileWith(policyFor(list), 'policy.yaml', dirname(list));
  const gateway = await serve(['--config', config]);
  const status = async () => (await send(gateway.url)).status;
  await status();
  return {
    status,
    log: () => gateway.stderr,
    replace: (text) => renameSync(fileWith(text, 'new.txt', dirname(list)), list),
    reload: () => gateway.child.kill('SIGHUP'),
    reloadWith(text) {
      writeFileSync(config, policyFor(fileWith(text, 'other.txt')));
      gateway.child.kill('SIGHUP');
    },
  };
}

describe('a large address file', { timeout: 120_000 }, () => {
  it('is read while requests are answered by the old policy', async () => {
    const gateway = await gatewayWith('192.0.2.1');
    gateway.reloadWith(`${addresses(1e6)}127.0.0.1`);
    let meanwhile = 0;
    while ((await gateway.status()) === 429) meanwhile++;
    // A gateway that read the file itself would answer one or two before it began.
    expect(meanwhile).toBeGreaterThan(20);
    expect(await gateway.status()).toBe(200);
  });

  it('is read again when it is replaced, and kept when it goes bad', async () => {
    const many = addresses(10_000);
    const gateway = await gatewayWith(many);
    expect(await gateway.status()).toBe(429);
    gateway.replace(`${many}127.0.0.0/8`);
    await patiently(async () => expect(await gateway.status()).toBe(200));
    gateway.replace(`${many}oops`);
    await patiently(() => expect(gateway.log()).toMatch(/list.txt:10001: expected one address/));
    gateway.reloadWith(`${many}oops`);
    await patiently(() => expect(gateway.log()).toMatch(/other.txt:10001.*the old policy stays/));
    expect(await gateway.status()).toBe(200);
  });

  it('may be JSON, and is kept when a download is cut short', async () => {
    const json = (lines) =>
      JSON.stringify({ prefixes: lines.split('\n').map((ipv4Prefix) => ({ ipv4Prefix })) });
    const gateway = await gatewayWith(json(`${addresses(10_000)}192.0.2.0/24`));
    expect(await gateway.status()).toBe(429);
    const withMe = json(`${addresses(10_000)}127.0.0.0/8`);
    gateway.replace(withMe);
    await patiently(async () => expect(await gateway.status()).toBe(200));
    gateway.replace(withMe.slice(0, -100));
    await patiently(() => expect(gateway.log()).toMatch(/list.txt: this is not valid JSON/));
    expect(await gateway.status()).toBe(200);
  });
});

it.each(['{"prefixes":[]}', '# none\n'])(
  'a list that becomes %j stays, also at a reload',
  async (content) => {
    const gateway = await gatewayWith('127.0.0.1');
    gateway.replace(content);
    await patiently(() => expect(gateway.log()).toMatch(/list.txt: the file is empty/));
    gateway.reload();
    await patiently(() => expect(gateway.log()).toMatch(/reloaded/));
    expect([await gateway.status(), await gateway.status()]).toEqual([200, 200]);
    gateway.replace('0.0.0.0');
    await patiently(async () => expect(await gateway.status()).toBe(429));
  },
);

describe('at start, serve warns of', () => {
  it.each(['', '# nothing yet\n'])('an address file of %j', async (content) => {
    const gateway = await gatewayWith(content);
    await eventually(() => expect(gateway.log()).toMatch(/"warn".*list.txt lists no address/));
  });

  it.each(['', '# nothing yet\n'])('a policy of %j', async (content) => {
    const upstream = await listen(http.createServer(echo));
    const gateway = await serve(['--config', fileWith(content), '--upstream', upstream]);
    await eventually(() => expect(gateway.stderr).toMatch(/"warn".*the policy is empty/));
  });
});
