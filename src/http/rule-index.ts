import type { Identity } from './identity.js';
import type { Incoming } from './incoming.js';

/** With fewer rules than this, testing each costs less than a search. */
const FEWEST_INDEXED = 8;

/** Something that a request must show for a condition to hold: one of a field's values fits one of some patterns. */
export interface Clue {
  /** Clues that name the same field read the same values. */
  field: string;
  read(request: Incoming, identity: Identity | undefined): readonly string[];
  /** Each is the pieces of text that a value must contain or, if it has only one, the whole value. */
  patterns: readonly (readonly string[])[];
}

interface TrieNode {
  rules: number[];
  next: Map<number, TrieNode>;
}

const newNode = (): TrieNode => ({ rules: [], next: new Map() });

/** The rules that are filed under one field: by its whole value, or in a trie by a piece of it. */
class Field {
  private readonly wholes = new Map<string, number[]>();
  private readonly pieces = newNode();

  constructor(readonly read: Clue['read']) {}

  fileWhole(value: string, rule: number): void {
    const rules = this.wholes.get(value) ?? [];
    rules.push(rule);
    this.wholes.set(value, rules);
  }

  filePiece(piece: string, rule: number): void {
    let node = this.pieces;
    for (let at = 0; at < piece.length; at++) {
      const next = node.next.get(piece.charCodeAt(at)) ?? newNode();
      node.next.set(piece.charCodeAt(at), next);
      node = next;
    }
    node.rules.push(rule);
  }

  /** Adds the lists of rules that are filed under the value, or under any piece of it. */
  search(value: string, found: Set<number[]>): void {
    const whole = this.wholes.get(value);
    if (whole !== undefined) found.add(whole);
    if (this.pieces.next.size === 0) return;
    for (let start = 0; start < value.length; start++) {
      let node: TrieNode | undefined = this.pieces;
      for (let at = start; node !== undefined && at < value.length; at++) {
        node = node.next.get(value.charCodeAt(at));
        if (node !== undefined && node.rules.length > 0) found.add(node.rules);
      }
    }
  }
}

/** Gives, for a field and a piece of text, how many patterns have it. Any value has the empty piece. */
function usesIn(clues: readonly Clue[]): (field: string, piece: string) => number {
  const uses = new Map<string, number>();
  for (const { field, patterns } of clues)
    for (const piece of patterns.flat())
      uses.set(`${field} ${piece}`, (uses.get(`${field} ${piece}`) ?? 0) + 1);
  return (field, piece) => (piece === '' ? Infinity : (uses.get(`${field} ${piece}`) as number));
}

function least<T>(items: readonly T[], measure: (item: T) => number): T | undefined {
  return items.toSorted((a, b) => measure(a) - measure(b))[0];
}

/**
 * Finds the few rules that a request may match, so that its cost does not grow with their number. Each rule is filed
 * under the clue that it shares with the fewest others. One that has no clue is a candidate for every request.
 */
export class RuleIndex<Rule extends { clues: readonly Clue[] }> {
  private readonly fields = new Map<string, Field>();
  private readonly unfiled: number[] = [];

  constructor(private readonly rules: readonly Rule[]) {
    if (rules.length < FEWEST_INDEXED) return;
    const uses = usesIn(rules.flatMap(({ clues }) => clues));
    const rarestPiece = (field: string, pieces: readonly string[]): string =>
      least(pieces, (piece) => uses(field, piece)) as string;
    const commonness = ({ field, patterns }: Clue): number =>
      patterns.reduce((most, pieces) => Math.max(most, uses(field, rarestPiece(field, pieces))), 0);

    for (const [position, { clues }] of rules.entries()) {
      const clue = least(clues, commonness);
      if (clue === undefined || commonness(clue) === Infinity) {
        this.unfiled.push(position);
        continue;
      }
      const field = this.fields.get(clue.field) ?? new Field(clue.read);
      this.fields.set(clue.field, field);
      for (const pieces of clue.patterns) {
        if (pieces.length === 1) field.fileWhole(pieces[0] as string, position);
        else field.filePiece(rarestPiece(clue.field, pieces), position);
      }
    }
  }

  /** Every rule that matches is among these, in the policy's order. In a replay, the log may say that any rule did. */
  candidates(request: Incoming, identity?: Identity): readonly Rule[] {
    if (this.fields.size === 0 || request.loggedRules !== undefined) return this.rules;
    const found = new Set([this.unfiled]);
    for (const field of this.fields.values())
      for (const value of field.read(request, identity)) field.search(value, found);
    const positions = new Set<number>();
    for (const list of found) for (const position of list) positions.add(position);
    return [...positions].sort((a, b) => a - b).map((position) => this.rules[position] as Rule);
  }
}
