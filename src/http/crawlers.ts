import { createRequire } from 'node:module';
import { memoize } from '../util/memo.js';
import { PatternIndex } from './crawlers-index.js';

export type CrawlerKind = 'ai' | 'search' | 'misc';

/** In order of precedence: a User-Agent that matches several kinds is of the first. */
const KINDS: readonly CrawlerKind[] = ['ai', 'search', 'misc'];

/** Substrings in any case, which hold whatever the package says. */
const NAMES = {
  ai: `GPTBot ChatGPT-User OAI-SearchBot ClaudeBot Claude-User Claude-SearchBot anthropic-ai PerplexityBot
    Perplexity-User Google-Extended Applebot-Extended CCBot Meta-ExternalAgent Amazonbot DuckAssistBot
    MistralAI-User Kimi-User NotebookLM bedrockbot TongyiBot Meta-ExternalFetcher Meta-WebIndexer Manus-User
    Google-Agent GoogleAgent-Mariner AmazonBuyForMe NovaAct PanguBot YouBot Diffbot Timpibot omgili
    Webzio-Extended YandexAdditional GoogleAgent-URLContext MistralAI-Index KimiBot Kimi-SearchBot QwenBot
    GrokBot`,
  search: 'Googlebot Bingbot DuckDuckBot Applebot YandexBot Baiduspider SeznamBot',
};

/**
 * These fetch what one person or program asked for. As crawlers, every Android app (okhttp) and every
 * visitor who comes through CloudFront would be put in the crawlers' class.
 */
const TOOL_TAGS = ['feed-reader', 'http-library'];
/** The package files these under the tools, but they exist to crawl. */
const CRAWLING_TOOLS = /crawl|spider|scrapy|httrack|colly|larbin|trafilatura/i;

/** Patterns of the package that match browsers with a person at them, and what stands in their place. */
const TOO_WIDE = new Map<string, string | undefined>([
  ['Code\\/1\\.', undefined],
  ['Devin', '\\bDevin\\b'],
  ['Fluid', undefined],
  ['MetaIAB Facebook', undefined],
  ['Trae\\/', undefined],
  ['Valve\\/Steam', undefined],
  ['Sogou', 'Sogou[ \\w]+[sS]pider'],
  ['Sonic', 'RankSonic'],
  ['Viber', '^Viber'],
]);

interface Listed {
  pattern: string;
  tags?: string[];
}

function kindOf({ pattern, tags = [] }: Listed): CrawlerKind | undefined {
  if (tags.includes('ai-crawler')) return 'ai';
  if (tags.includes('search-engine')) return 'search';
  const isTool = tags.length > 0 && tags.every((tag) => TOOL_TAGS.includes(tag));
  return isTool && !CRAWLING_TOOLS.test(pattern) ? undefined : 'misc';
}

/** @internal Every regular expression that names a crawler. */
export function crawlerPatterns(): { source: string; flags: string; kind: CrawlerKind }[] {
  const listed: Listed[] = createRequire(import.meta.url)('crawler-user-agents');
  const ours = (['ai', 'search'] as const).flatMap((kind) =>
    NAMES[kind].split(/\s+/).map((source) => ({ source, flags: 'i', kind })),
  );
  const theirs = listed.flatMap((entry) => {
    const source = TOO_WIDE.has(entry.pattern) ? TOO_WIDE.get(entry.pattern) : entry.pattern;
    const kind = kindOf(entry);
    // AI crawlers are known by their names in robots.txt, where case does not count, and so they vary it.
    const flags = kind === 'ai' ? 'i' : '';
    return source === undefined || kind === undefined ? [] : [{ source, flags, kind }];
  });
  return [...ours, ...theirs];
}

let index: PatternIndex | undefined;

/** The list is loaded on first use. Most requests bear one of a few User-Agents, so each is searched only once. */
const rankOf = memoize((userAgent) => {
  index ??= new PatternIndex(
    crawlerPatterns().map(({ source, flags, kind }) => ({ source, flags, rank: KINDS.indexOf(kind) })),
  );
  return index.lowestRank(userAgent);
});

/** What kind of crawler a User-Agent says it is. */
export function crawlerKind(userAgent: string | undefined): CrawlerKind | undefined {
  const rank = userAgent ? rankOf(userAgent) : Infinity;
  return rank === Infinity ? undefined : KINDS[rank];
}
