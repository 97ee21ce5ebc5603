import type { Engine } from '../../core/engine/engine.js';
import type { Gate } from '../../http/gate.js';
import type { Incoming } from '../../http/incoming.js';
import type { Verdict } from '../../http/rules.js';
import type { TokenWeights } from '../../policy/limits-schema.js';
import type { Upload } from '../upload.js';
import { dialectOf, isArrayStream, type Meaning } from './dialects.js';
import type { Shape } from './json-shape.js';
import { Prompt } from './prompt.js';

export interface Tokens {
  input: number;
  output: number;
}

/** A request that runs a language model, and is charged by its tokens. */
export class ModelCall {
  readonly prompt: Prompt;
  readonly isArrayStream: boolean;

  /** Undefined for any other request, such as one for the list of models. */
  static of(
    incoming: Incoming,
    { tokens }: Verdict,
    upload: Upload | undefined,
    gate: Gate,
  ): ModelCall | undefined {
    if (tokens === undefined || upload === undefined || incoming.method !== 'POST') return undefined;
    const dialect = dialectOf(incoming.path);
    return dialect && new ModelCall(dialect, tokens, upload, incoming, gate);
  }

  private constructor(
    readonly dialect: Shape<Meaning>,
    readonly weights: TokenWeights,
    readonly upload: Upload,
    { headers, path }: Incoming,
    gate: Gate,
  ) {
    this.prompt = new Prompt(upload, headers, gate);
    this.isArrayStream = isArrayStream(path);
  }

  costOf({ input, output }: Tokens): number {
    return input * this.weights.input + output * this.weights.output;
  }

  /**
   * The cost to queue with. It is at least 1, since what costs nothing passes a spent budget. It is at most a whole
   * budget, since what can never fit is refused for ever, and the true count may be lower.
   */
  estimate({ classes }: Engine, verdict: Verdict): number {
    this.prompt.readStart();
    const cls = classes.current.get(verdict.class) ?? classes.default;
    const budgets = [...cls.settings.limits, ...(verdict.limits ?? [])]
      .filter(({ count, burst, dryRun }) => count === 'cost' && burst > 0 && !dryRun)
      .map(({ burst }) => burst);
    return Math.min(Math.max(1, this.costOf({ input: this.prompt.tokens, output: 0 })), ...budgets);
  }
}
