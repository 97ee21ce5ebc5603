const MOST_KEYS = 4096;
const LONGEST_KEY = 512;

/**
 * Remembers what a pure function gave for the texts that it has seen lately. When full it forgets them all, which costs
 * less than keeping an order of use.
 */
export function memoize<T extends NonNullable<unknown>>(compute: (text: string) => T): (text: string) => T {
  const known = new Map<string, T>();
  return (text) => {
    if (text.length > LONGEST_KEY) return compute(text);
    const found = known.get(text);
    if (found !== undefined) return found;
    if (known.size === MOST_KEYS) known.clear();
    // Copied, since a slice would keep the whole of a header, or of a log's chunk, alive.
    const key = Buffer.from(text).toString();
    const value = compute(key);
    known.set(key, value);
    return value;
  };
}
