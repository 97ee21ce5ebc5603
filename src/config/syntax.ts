import {
  Composer,
  CST,
  type Document,
  isScalar,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  type YAMLError,
} from 'yaml';
import type { Path } from '../policy/problems.js';

/** Something wrong at a character of a file. */
export interface Flaw {
  offset: number;
  message: string;
  path?: Path;
}

/** A flaw after which nothing more is read: the file is too large or too deep. */
export class Overgrown extends Error implements Flaw {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

export const DEEPEST = 64;
export const TOO_DEEP = `nested more than ${DEEPEST} levels deep`;
/** The parser takes far more memory for a token than the file does, so the size of a file is no bound. */
const MOST_TOKENS = 1_000_000;
const TOO_LONG =
  'the file has more than a million tokens (values, punctuation, spaces and line ends); put long lists of addresses in an address file';
/** Flaws past this number are not kept. */
export const MOST_FLAWS = 1000;

export const CURLY_QUOTES = 'curly quotes are not quotes; use straight ones (" or \')';
const ONE_DOCUMENT = 'the file may hold only one document; remove the --- and ... lines';
const SLASH_COMMENT = 'a comment starts with #, also in JSON';
export const ODD_SPACE = 'there is a non-breaking or invisible space here; use ordinary spaces';

/** The parser reports a symptom. These are the usual causes, told by the look of the line. */
const CAUSES: [line: RegExp, cause: string][] = [
  [/^ *\t+[^\s"{}[\]]/, 'this line is indented with a tab; use spaces'],
  [/[“”‘’„]/, CURLY_QUOTES],
  [/[\u00a0\u200b\u202f\ufeff]/, ODD_SPACE],
  [/[{[,:]\s*[^\s"']{0,200}\$\{/, `inside { } or [ ], put a \${NAME} in quotes`],
  [/(^|\s)\/[/*]\s/, SLASH_COMMENT],
  // The parser's own message would quote the value.
  [/(secret|token|key|password)"?\s*:[\s[]*[!|>]\S/i, 'a value that begins with !, | or > needs quotes'],
  [/^```/, 'this is a Markdown code fence; remove the line'],
];

function explain({ pos: [offset], message }: YAMLError, text: string): Flaw {
  const before = text
    .slice(Math.max(0, offset - 200), offset)
    .split('\n')
    .at(-1);
  const line = `${before}${text.slice(offset, offset + 200).split('\n')[0]}`;
  return { offset, message: CAUSES.find(([look]) => look.test(line))?.[1] ?? message.slice(0, 200) };
}

function tokensOf(text: string, lines: LineCounter): CST.Token[] {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  const tokens: CST.Token[] = [];
  let [count, strays, documents] = [0, 0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    const { offset } = parser;
    // The lexer announces each plain value with a mark that is not in the text.
    if (lexeme !== CST.SCALAR && ++count > MOST_TOKENS) throw new Overgrown(offset, TOO_LONG);
    for (const token of parser.next(lexeme)) {
      tokens.push(token);
      if (token.type === 'error' && ++strays === MOST_FLAWS) return tokens;
      if (/^doc/.test(token.type) && ++documents === MOST_FLAWS) throw new Overgrown(offset, ONE_DOCUMENT);
    }
    // Besides the open collections, the stack holds the document and the value being read.
    if (parser.stack.length > DEEPEST + 2) throw new Overgrown(offset, TOO_DEEP);
  }
  return [...tokens, ...parser.end()];
}

function documentsOf(tokens: CST.Token[]): Document.Parsed[] {
  // The parser's own check for repeated keys takes quadratic time.
  const composer = new Composer({ uniqueKeys: false });
  // It keeps an Error for every flaw, such as each bad escape in a string, and has no option to stop.
  const hooks = composer as unknown as { onError(...flaw: unknown[]): void };
  const { onError } = hooks;
  let flaws = 0;
  hooks.onError = (...flaw) => {
    if (++flaws <= MOST_FLAWS) onError(...flaw);
  };
  // A text with no document is given an empty one, to carry its flaws.
  return [...composer.compose(tokens, true)];
}

/** Parses the one document of a YAML or JSON text, and tells `lines` where each begins. With `flaws`, the tree cannot be trusted. */
export function parseSyntax(
  text: string,
  lines = new LineCounter(),
): { root: ParsedNode | null; flaws: Flaw[] } {
  const documents = documentsOf(tokensOf(text, lines));
  const flaws = documents
    .flatMap(({ errors, warnings }) => [...errors, ...warnings])
    .map((error) => explain(error, text));
  // Such a comment is read as text, and the parser stumbles only later.
  const comment = flaws.length > 0 ? text.search(/^[ \t]*\/(\/|\*[*\s])/m) : -1;
  if (comment >= 0) return { root: null, flaws: [{ offset: comment, message: SLASH_COMMENT }] };
  // A stray --- makes an empty document, which does no harm.
  const [root = null, second] = documents
    .map(({ contents }) => contents)
    .filter((contents) => contents && !(isScalar(contents) && contents.value === null));
  if (second) {
    const message = 'a second document starts here, but the file may hold only one; remove the --- above';
    flaws.push({ offset: second.range[0], message });
  }
  return { root, flaws };
}
