import { isDeepStrictEqual } from 'node:util';
import { isAlias, isMap, isScalar, type Pair, type ParsedNode, type YAMLMap } from 'yaml';
import { valueAt } from '../policy/problems.js';
import { parseSyntax } from './syntax.js';
import { Environment, Tree } from './tree.js';

type Entry = Pair<ParsedNode, ParsedNode | null>;
type Weights = Record<string, number>;

export interface Rewritten {
  text: string;
  /** The classes whose weight is a `${NAME}`, which stays as it is, with that reference. */
  references: [name: string, reference: string][];
}

/** A policy's text, edited in place: printing the parsed document anew would change its layout. */
class PolicyText {
  readonly root: ParsedNode | null;
  /** With `${NAME}` left as it is written. Undefined if the text does not parse. */
  readonly value: unknown;
  private readonly newline: string;

  constructor(readonly text: string) {
    // The parser does not take a lone \r for the end of a line. The offsets stay the same.
    const { root, flaws } = parseSyntax(text.replace(/\r(?!\n)/g, '\n'));
    this.root = root;
    this.value = flaws.length > 0 ? undefined : new Tree(root, new Environment({})).value;
    this.newline = /\r\n?|\n/.exec(text)?.[0] ?? '\n';
  }

  weightOf(name: string): unknown {
    return valueAt(this.value, ['classes', name, 'weight']) ?? 1;
  }

  withWeight(name: string, weight: number): PolicyText {
    const path = ['classes', name, 'weight'];
    return new PolicyText(
      isMap(this.root) ? this.set(this.root, path, weight) : this.addLine(this.text.length, path, weight, ''),
    );
  }

  private set(map: YAMLMap.Parsed, path: string[], weight: number): string {
    const [key, ...rest] = path;
    const entry = map.items.find((item) => isScalar(item.key) && item.key.source === key);
    if (entry === undefined) return this.add(map, path, weight);
    const { value } = entry;
    if (isMap(value)) return this.set(value, rest, weight);
    if (isAlias(value) && rest.length > 0)
      return this.replace(entry, `{ <<: *${value.source}, ${this.entry(rest, weight)} }`);
    return this.replace(entry, this.nested(rest, weight));
  }

  private replace({ key, value }: Entry, written: string): string {
    if (value === null) return this.splice(key.range[1], key.range[1], `: ${written}`);
    const [start, end] = value.range;
    if (start < end) return this.splice(start, start + this.text.slice(start, end).trimEnd().length, written);
    const afterColon = this.text.indexOf(':', key.range[1]) + 1;
    return this.splice(afterColon, afterColon, ` ${written}`);
  }

  private add(map: YAMLMap.Parsed, path: string[], weight: number): string {
    const first = map.items[0]?.key.range[0];
    if (first === undefined) {
      const inside = map.range[0] + 1;
      return this.splice(inside, inside, ` ${this.entry(path, weight)} `);
    }
    const lead = this.text
      .slice(0, first)
      .split(/[\r\n\ufeff]/)
      .at(-1) as string;
    if (!map.flow) return this.addLine(map.range[1], path, weight, ' '.repeat(lead.length));
    const gap = lead.trim() === '' ? this.newline + lead : ' ';
    return this.splice(first, first, `${this.entry(path, weight)},${gap}`);
  }

  /** Adds a line after the one in which the text before `end` ends. */
  private addLine(end: number, path: string[], weight: number, indent: string): string {
    const last = this.text.slice(0, end).trimEnd().length;
    const lineEnd = last + this.text.slice(last).search(/[\r\n]|$/);
    const line = indent + this.entry(path, weight);
    return this.splice(lineEnd, lineEnd, last === 0 ? line : this.newline + line);
  }

  private entry([key = '', ...rest]: string[], weight: number): string {
    const isJson = isMap(this.root) && this.root.flow;
    const written = isJson || !/^[a-z][\w-]*$/i.test(key) ? JSON.stringify(key) : key;
    return `${written}: ${this.nested(rest, weight)}`;
  }

  private nested(path: string[], weight: number): string {
    return path.length === 0 ? `${weight}` : `{ ${this.entry(path, weight)} }`;
  }

  private splice(start: number, end: number, written: string): string {
    return this.text.slice(0, start) + written + this.text.slice(end);
  }
}

/** All that a policy says but its weights. A class with nothing else is the same as none. */
function withoutWeights({ value }: PolicyText): unknown {
  const { classes, ...rest } = { ...(value as { classes?: Record<string, object | null> }) };
  const settings = Object.entries(classes ?? {})
    .map(([name, own]) => [name, Object.entries(own ?? {}).filter(([key]) => key !== 'weight')] as const)
    .filter(([, entries]) => entries.length > 0);
  return [rest, settings];
}

/**
 * Sets the weight of every class in a valid policy's YAML or JSON, and leaves each other character as it is.
 * Undefined if that cannot be done without changing something else, as when another setting is an alias of a weight.
 */
export function rewriteWeights(text: string, weights: Weights): Rewritten | undefined {
  const original = new PolicyText(text);
  const references = Object.keys(weights)
    .map((name): [string, string] => [name, `${original.weightOf(name)}`])
    .filter(([, written]) => written.includes('${'));
  const wanted = Object.entries(weights).filter(([name]) => !references.some(([other]) => other === name));

  let policy = original;
  const firstWrong = () => wanted.find(([name, weight]) => Number(policy.weightOf(name)) !== weight);
  // A change to an anchored class reaches its aliases, which then get a weight of their own: one edit a class.
  for (let edits = 0, wrong = firstWrong(); wrong !== undefined; edits++, wrong = firstWrong()) {
    if (edits > wanted.length) return undefined;
    policy = policy.withWeight(...wrong);
  }
  if (!isDeepStrictEqual(withoutWeights(policy), withoutWeights(original))) return undefined;
  return { text: policy.text, references };
}
