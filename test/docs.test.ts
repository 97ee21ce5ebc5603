import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { loadPolicy } from '../src/config/policy-file.js';
import { fileWith, ROOT, scratch } from './support/cli.js';
import { node, typeCheck } from './support/consumer.js';

const FENCE = /^( *)```(\w*).*\n([\s\S]*?)^ *```$/gm;
const CLEAN = { code: 0, stderr: '' };

/** A scenario, or Prometheus's configuration or rules. Any other YAML is taken for a policy. */
const NOT_A_POLICY = /^(clients|scrape_configs|groups):/m;

/** Makes every server listen on a free port of loopback, whatever address the page gives it. */
const FREE_PORTS = `
  import { Server } from 'node:net';
  const { listen } = Server.prototype;
  Server.prototype.listen = function (...args) {
    return listen.call(this, 0, '127.0.0.1', args.find((arg) => typeof arg === 'function'));
  };`;

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const prose = (page) => read(page).replace(FENCE, '');
const pages = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true }).map((name) => `docs/${name}`),
].filter((name) => name.endsWith('.md'));

function blocksIn(...languages) {
  return pages.flatMap((page) =>
    [...read(page).matchAll(FENCE)]
      .filter(([, , language]) => languages.includes(language))
      .map(({ 1: indent, 3: code, index, input }) => [
        `${page}:${input.slice(0, index).split('\n').length}`,
        code.replace(new RegExp(`^${indent}`, 'gm'), ''),
      ]),
  );
}

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page) {
  const slugs = [...prose(page).matchAll(/^#+ (.+)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier > 0 ? `${slug}-${earlier}` : slug;
  });
}

describe('JavaScript runs against the built package, without a warning', () => {
  // A block that leaves a server listening is run to its last line, and then told to exit.
  it.each(blocksIn('js', 'javascript', 'mjs'))('%s', async (_, code) => {
    const staysUp = code.includes('.listen(') && !code.includes('.close(');
    const preload = staysUp ? ['--import', `data:text/javascript,${encodeURIComponent(FREE_PORTS)}`] : [];
    const ending = staysUp ? '\n;setTimeout(() => process.exit(), 50);' : '';
    expect(await node([...preload, '--input-type=module'], ROOT, code + ending)).toMatchObject(CLEAN);
  });
});

it('has TypeScript that type-checks', async () => {
  const modules = blocksIn('ts', 'typescript').map(([place, code]) => [
    `${place.replace(/\W/g, '-')}.ts`,
    code,
  ]);
  expect(await typeCheck(scratch(), Object.fromEntries(modules))).toEqual({ ...CLEAN, stdout: '' });
});

describe('YAML is a valid policy', () => {
  const policies = blocksIn('yaml', 'yml').filter(
    ([, code]) => /^[^#\n]/m.test(code) && !NOT_A_POLICY.test(code),
  );

  it.each(policies)('%s', (_, code) => {
    const variables = [...code.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [
      name,
      'a-value-from-the-environment',
    ]);
    expect(() => loadPolicy(fileWith(code), Object.fromEntries(variables))).not.toThrow();
  });
});

it.each(pages)('has no broken link in %s', (page) => {
  const links = [
    ...prose(page)
      .replace(/`[^`\n]*`/g, '')
      .matchAll(/\]\(([^)\s]+)\)/g),
  ].map(([, link]) => link);
  const broken = links.filter((link) => {
    if (/^[a-z]+:/.test(link)) return false;
    const [path, anchor] = link.split('#');
    const target = path === '' ? page : join(dirname(page), path);
    return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
  expect(broken).toEqual([]);
});

it('names only files and methods that exist in the architecture page', () => {
  const page = prose('docs/internals/architecture.md');
  const sources = readdirSync(join(ROOT, 'src'), { recursive: true })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => read(`src/${name}`));
  const files = page.match(/(?<=`)[\w/.-]+\.ts(?=`)/g);
  const methods = page.match(/(?<=`)[A-Z]\w+\.\w+/g);
  const isDeclared = ([owner, method]) =>
    sources.some((text) => text.match(`(class|interface) ${owner}\\b`) && text.match(` ${method}[(<]`));
  expect(files.filter((file) => !['', 'src'].some((base) => existsSync(join(ROOT, base, file))))).toEqual([]);
  expect(methods.filter((name) => !isDeclared(name.split('.')))).toEqual([]);
});
