import type { TokenWeights } from '../../policy/limits-schema.js';

/** Where the gateway finds a request's true cost. */
export interface Metering {
  tokens: TokenWeights | null;
  costField: readonly string[] | null;
}

export function meteringWords({ tokens, costField }: Metering): string[] {
  return [
    tokens && `${tokens.input} for each input token and ${tokens.output} for each output token`,
    costField && `the response's ${costField.join(', or else ')}`,
  ].filter((words) => words !== null);
}
