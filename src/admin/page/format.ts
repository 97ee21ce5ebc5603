export const count = (n: number): string => Math.round(n).toLocaleString('en');

/** Never rounds something to nothing, or nearly all to all. */
export function percent(part: number): string {
  if (part > 0 && part < 0.005) return '<1%';
  return part >= 0.995 && part < 1 - 1e-9 ? '>99%' : `${Math.round(part * 100)}%`;
}

export const rate = (n: number): string => `${n > 0 && n < 9.95 ? n.toFixed(1) : count(n)}/s`;

export function duration(ms: number | null): string {
  if (ms === null) return '–';
  if (ms < 1) return '<1 ms';
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 100_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  return ms < 6_000_000 ? `${Math.round(ms / 60_000)} min` : `${count(ms / 3_600_000)} h`;
}

export const clockTime = (at: number): string => new Date(at).toLocaleTimeString('en-GB');

/** The first names, and how many are left out. */
export function some(names: string[], shown = 2): string {
  if (names.length > shown + 1) return `${names.slice(0, shown).join(', ')} and ${names.length - shown} more`;
  return new Intl.ListFormat('en-GB').format(names);
}

/** Node reads each byte of a header as one character, and keys keep that form. This gives the letters that were meant. */
export function readable(key: string): string {
  if (!/(^|\+)(header|cookie):/.test(key) || /[^\0-\xff]/.test(key)) return key;
  const text = new TextDecoder().decode(Uint8Array.from(key, (byte) => byte.charCodeAt(0)));
  return text.includes('\ufffd') ? key : text;
}

/** A key as people say it: without the source that it was read from. */
export const shortKey = (key: string): string =>
  readable(key).replace(/^(header|query|cookie):[^=]*=(?=.)/, '');

export function weightsAsYaml(weights: [name: string, weight: number][]): string {
  const isPlain = (name: string): boolean => /^(?!(true|false|null)$)[a-z][\w-]*$/i.test(name);
  const lines = weights.map(
    ([name, weight]) => `  ${isPlain(name) ? name : JSON.stringify(name)}:\n    weight: ${weight}\n`,
  );
  return `classes:\n${lines.join('')}`;
}

const [LEAST, MOST] = [1e-9, 1e9];

/** Reads a weight as it was typed, with a decimal point or comma. If it is none, says why. */
export function parseWeight(typed: string): number | string {
  const text = typed.normalize('NFKC').trim();
  if (/^[1-9]\d{0,2}(,\d{3})+$/.test(text)) return 'Leave out the comma, or use a point for decimals.';
  if (!/^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(text)) return 'Type a number, such as 2 or 0.5.';
  const weight = Number(text.replace(',', '.'));
  if (weight <= 0) return 'A weight must be more than 0.';
  return weight < LEAST || weight > MOST ? 'A weight must be from a billionth to a billion.' : weight;
}
