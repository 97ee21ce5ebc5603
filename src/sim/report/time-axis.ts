import { DAY, HOUR, MINUTE, SECOND } from '../../policy/units.js';
import type { Series } from '../timeline.js';

/** More labels than this would touch on a phone. */
const MOST_TICKS = 5;
const TICK_LENGTHS = [
  100,
  250,
  500,
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 4, 6, 12].map((n) => n * HOUR),
];
const UNITS = [
  [DAY, 'd'],
  [HOUR, 'h'],
  [MINUTE, 'min'],
] as const;
/** A trace may count seconds from its own start. Times below this are such counts, and not dates. */
const EARLIEST_DATE = Date.UTC(1990, 0);

export interface TimeAxis {
  /** `at` is from 0 at the start of the run to 1 at its end. */
  ticks: { at: number; label: string }[];
  /** What the axis shows, in sentences. */
  description: string;
}

/** The least of 1, 2 or 5 times a power of ten that is no less than `least`. */
export function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return ([1, 2, 5].find((n) => n * power >= least) ?? 10) * power;
}

/** A length of time, in the largest unit that fits into `scale`. */
function lengthLabel(ms: number, scale: number, digits = 12): string {
  const [size, unit] = UNITS.find(([size]) => scale >= size) ?? [SECOND, 's'];
  return `${Number((ms / size).toPrecision(digits))} ${unit}`;
}

const dateFormat = (options: Intl.DateTimeFormatOptions): Intl.DateTimeFormat =>
  new Intl.DateTimeFormat('en-GB', { timeZone: 'UTC', ...options });

/** The time of day, as finely as the ticks need. Midnight shows its date. */
function clockLabel(time: number, tick: number): string {
  if (time % DAY === 0) return dateFormat({ day: 'numeric', month: 'short' }).format(time);
  const clock = new Date(time).toISOString().slice(11, 23);
  if (tick < SECOND) return clock.slice(3);
  return clock.slice(0, tick < MINUTE ? 8 : 5);
}

function zoneLabel(utcOffset: number): string {
  if (utcOffset === 0) return 'UTC';
  return `UTC${utcOffset < 0 ? '-' : '+'}${new Date(Math.abs(utcOffset)).toISOString().slice(11, 16)}`;
}

/** A replay is drawn on the times of its log, and a simulation on the time since its start. */
export function timeAxisOf({ stepMs, endMs, origin }: Series): TimeAxis {
  const { time: startUtc = 0, utcOffset = 0, speed = 1 } = origin ?? {};
  // Shifted by its offset and printed as UTC, a time reads as it does in the log.
  const start = startUtc + utcOffset;
  const span = (endMs || stepMs) * speed;
  const least = span / MOST_TICKS;
  const tick = TICK_LENGTHS.find((length) => length >= least) ?? Math.ceil(least / DAY) * DAY;
  const isDated = start >= EARLIEST_DATE;
  const ticks: TimeAxis['ticks'] = [];
  for (let time = Math.ceil(start / tick) * tick; time <= start + span; time += tick)
    ticks.push({ at: (time - start) / span, label: (isDated ? clockLabel : lengthLabel)(time, tick) });

  const full = dateFormat({ dateStyle: 'medium', timeStyle: 'medium' });
  const step = stepMs * speed;
  const sentences = [
    isDated &&
      `The log runs from ${full.format(start)} to ${full.format(start + span)}. Times are in ${zoneLabel(utcOffset)}.`,
    `Each point covers about ${lengthLabel(step, step, 2)}.`,
    speed !== 1 && `Rates are those of the replay, at ${speed} times the log's speed.`,
  ];
  return { ticks, description: sentences.filter(Boolean).join(' ') };
}
