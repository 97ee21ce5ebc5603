import { createRequire } from 'node:module';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { crawlerKind, crawlerPatterns, PatternIndex } from '../../src/http/crawlers.js';

const listed = createRequire(import.meta.url)('crawler-user-agents');
const instances = listed.flatMap((entry) => entry.instances);
const tagged = (tag) => listed.filter(({ tags }) => tags?.includes(tag)).flatMap((entry) => entry.instances);

const expressions = crawlerPatterns().map(({ source, flags, kind }) => [new RegExp(source, flags), kind]);
function naive(agent) {
  const kinds = expressions.filter(([expression]) => expression.test(agent)).map(([, kind]) => kind);
  return ['ai', 'search', 'misc'].find((kind) => kinds.includes(kind));
}

const WEBKIT = 'AppleWebKit/537.36 (KHTML, like Gecko)';
const CHROME = `Mozilla/5.0 (Windows NT 10.0; Win64; x64) ${WEBKIT} Chrome/131.0.0.0 Safari/537.36`;
const ANDROID = `Mozilla/5.0 (Linux; Android 14; Pixel 8; wv) ${WEBKIT} Chrome/131.0.0.0 Mobile Safari/537.36`;

describe('crawlerKind', () => {
  it('agrees with trying every pattern, on all the examples of the package', () => {
    expect(instances.length).toBeGreaterThan(1000);
    expect(instances.filter((agent) => crawlerKind(agent) !== naive(agent))).toEqual([]);
  });

  it('agrees on examples that are cut, joined and changed in case', () => {
    const piece = fc
      .tuple(fc.nat(instances.length - 1), fc.nat(30), fc.nat(100), fc.boolean())
      .map(([i, from, length, lower]) =>
        (lower ? instances[i].toLowerCase() : instances[i]).substr(from, length),
      );
    const agrees = (a, b) => crawlerKind(a + b) === naive(a + b);
    fc.assert(fc.property(piece, piece, agrees), { seed: 1, numRuns: 1000 });
  });

  it('keeps the AI crawlers and search engines of the package', () => {
    expect(tagged('ai-crawler').filter((agent) => crawlerKind(agent) !== 'ai')).toEqual([]);
    expect(tagged('search-engine').filter((agent) => !/ai|search/.test(crawlerKind(agent)))).toEqual([]);
  });

  it('knows an AI crawler in any case', () => {
    const names = ['Kimi-User', 'NotebookLM', 'bedrockbot', 'Crawl4AI', 'TongyiBot', 'Meta-ExternalFetcher'];
    const agents = [...names.map((name) => `Mozilla/5.0 (compatible; ${name}/1.0)`), ...tagged('ai-crawler')];
    const spellings = agents.flatMap((agent) => [agent, agent.toLowerCase(), agent.toUpperCase()]);
    expect(spellings.filter((agent) => crawlerKind(agent) !== 'ai')).toEqual([]);
  });

  it.each([
    ['Applebot-Extended/0.1', 'ai'],
    ['Mozilla/5.0 (compatible; Amazonbot/0.1)', 'ai'],
    ['gptbot', 'ai'],
    ['META-EXTERNALAGENT', 'ai'],
    ['Googlebot/2.1 Bytespider', 'ai'],
    ['Applebot/0.1', 'search'],
    ['YandexBot', 'search'],
    ['AhrefsBot/7.0 BINGBOT', 'search'],
    ['AhrefsBot/7.0', 'misc'],
    ['Scrapy/2.11 (+https://scrapy.org)', 'misc'],
  ])('takes %s for %s', (agent, kind) => {
    expect(crawlerKind(agent)).toBe(kind);
  });

  it.each([
    undefined,
    '',
    'git/2.43.0',
    'curl/8.5.0',
    'Wget/1.21.4',
    'python-requests/2.32.3',
    'okhttp/4.12.0',
    'Go-http-client/2.0',
    'Amazon CloudFront',
    'Feedly/1.0 (+http://www.feedly.com/fetcher.html; 5 subscribers; like FeedFetcher-Google)',
    'FreshRSS/1.24.3 (Linux; https://freshrss.org)',
    'Mozilla/5.0 (compatible; Miniflux/2.2.3; +https://miniflux.app)',
    'Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0',
    'Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 Version/18.1 Safari/604.1',
    CHROME,
    `${CHROME} Edg/131.0.0.0`,
    `${CHROME} YaBrowser/24.12.0.0`,
    `${CHROME} Code/1.115.0 Electron/39.8.5`,
    `${ANDROID} DuckDuckGo/5`,
    `${ANDROID} MetaIAB Facebook`,
    `${ANDROID} SogouMobileBrowser/5.28.12`,
    `${ANDROID} devinfo/2.1`,
    `${ANDROID} Viber/22.0`,
  ])('takes %s for no crawler', (agent) => {
    expect(crawlerKind(agent)).toBeUndefined();
  });

  it('reads a long header to its end, and runs few expressions on it', () => {
    const agent = `${'Spider Current Applebo '.repeat(700)}GPTBot`;
    crawlerKind(CHROME);
    const test = vi.spyOn(RegExp.prototype, 'test');
    const kind = crawlerKind(agent);
    const runs = test.mock.calls.length;
    test.mockRestore();
    expect(kind).toBe('ai');
    expect(runs).toBeLessThan(20);
  });
});

describe('PatternIndex', () => {
  const matches = (source, text) => new PatternIndex([{ source, flags: '', rank: 0 }]).lowestRank(text) === 0;

  it('matches as the expression does, whatever syntax a later list uses', () => {
    const parts = [
      'abc',
      'bca',
      'a',
      'b?',
      'c*',
      'a+',
      'b{0,2}',
      '(abc|c)',
      '(cab)?',
      '[a|(]',
      '\\x61',
      '.',
      '|',
    ];
    const joined = (from, maxLength) =>
      fc.array(fc.constantFrom(...from), { minLength: 1, maxLength }).map((list) => list.join(''));
    const agrees = (source, text) => matches(source, text) === new RegExp(source).test(text);
    const property = fc.property(joined(parts, 4), joined(['abc', 'bca', 'a', 'b', 'c', 'A'], 6), agrees);
    fc.assert(property, { seed: 1, numRuns: 3000 });
  });

  it('bounds open repeats', () => {
    const gap = (length) => matches('one[\\s\\S]*two', `one${' '.repeat(length)}two`);
    expect([gap(256), gap(257)]).toEqual([true, false]);
  });
});
