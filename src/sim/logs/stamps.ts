import { show } from '../../policy/problems.js';
import { MINUTE, SECOND } from '../../policy/units.js';
import { type Entry, type Skip, unreadable } from './entry.js';
import { numbered } from './fields.js';

export type Stamp = Pick<Entry, 'time' | 'coarse' | 'utcOffset'>;

const MONTHS = 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ');
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d):(?<second>\d\d)(?:[.,](?<fraction>\d+))?`;
const ZONE = String.raw`\s*(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zoneHours>\d\d):?(?<zoneMinutes>\d\d)?)?(?: UTC)?`;
/** Only those that cannot be misread: the year first, or the month by name. */
const DATES = [
  String.raw`(?<year>\d{4})[-/](?<month>\d\d?)[-/](?<day>\d\d?)[T ]`,
  String.raw`(?:[a-z]{3}, )?(?<day>\d\d?)[-/ ](?<month>[a-z]{3})[-/ ](?<year>\d{4})[: ]`,
].map((date) => new RegExp(`^${date}${CLOCK}${ZONE}$`, 'i'));
/** As seconds this is the year 5138, and as milliseconds 1973. */
const MOST_SECONDS = 1e11;

/** A count of seconds or, if it is too large for that, of milli-, micro- or nanoseconds since 1970. */
export function countedStamp(count: number, hasFraction = !Number.isInteger(count)): Stamp | Skip {
  const perSecond = [1, 1e3, 1e6, 1e9].find((unit) => Math.abs(count) / unit < MOST_SECONDS);
  if (perSecond === undefined) return unreadable(`the time ${count} is too large`);
  return { time: (count * SECOND) / perSecond, coarse: perSecond === 1 && !hasFraction };
}

function parseDate(text: string): Stamp | undefined {
  const parts = DATES.find((date) => date.test(text))?.exec(text)?.groups;
  if (parts === undefined) return undefined;
  const part = (name: string): number => Number(parts[name] ?? 0);
  const month = part('month') || MONTHS.indexOf(`${parts.month}`.toLowerCase()) + 1;
  const date = new Date(Date.UTC(part('year'), month - 1, part('day'), part('hour'), part('minute')));
  // A part that is too large has carried over into the next.
  const carried = date.getUTCMonth() !== month - 1 || date.getUTCHours() !== part('hour');
  if (carried || part('second') > 60) return undefined;
  const zone = (parts.sign === '-' ? -1 : 1) * (part('zoneHours') * 60 + part('zoneMinutes'));
  const seconds = Number(`${parts.second}.${parts.fraction ?? 0}`);
  return {
    time: date.getTime() - zone * MINUTE + seconds * SECOND,
    coarse: parts.fraction === undefined,
    utcOffset: zone * MINUTE || undefined,
  };
}

/** Neighbouring lines mostly have the same stamp. */
let last: { text: string; stamp: Stamp | Skip } | undefined;

/** A date and a time of day, in UTC unless it names its offset. */
export function datedStamp(text: string): Stamp | Skip {
  if (last?.text === text) return last.stamp;
  const stamp =
    parseDate(text) ?? unreadable(`the time ${show(text)} is not like 2025-01-29T13:05:09Z or 1738155909.25`);
  last = { text, stamp };
  return stamp;
}

/** The arrival of a request that was stamped at its end. A whole second stays one. */
export function arrivalOf({ time, coarse }: Stamp, tookMs = 0): number {
  return time - (coarse ? Math.round(tookMs / SECOND) * SECOND : tookMs);
}

/** The time in a field of JSON, or in a variable. */
export function stampOf(given: unknown): Stamp | Skip {
  const value = numbered(given);
  if (typeof value === 'number') return countedStamp(value);
  return typeof value === 'string' ? datedStamp(value) : unreadable('it has no time');
}
