import type { TrafficClass } from '../core/capacity/state.js';
import type { Engine } from '../core/engine/engine.js';
import { formatDuration, SECOND } from '../policy/units.js';
import { type Logger, QUIET_MS } from './sparing-log.js';

interface Overload {
  beganAt: number;
  turnedAwayBefore: number;
  /** Set while no queue is short, and it is not yet sure that this will last. */
  lull?: { timer: NodeJS.Timeout; report(): void } | undefined;
}

/** The requests that more capacity would have served. */
function turnedAway({ counters: { decisions } }: TrafficClass): number {
  return decisions.timeout + decisions.overloaded + decisions['queue-full'] + decisions.challenged;
}

/**
 * Logs when each class's overload begins and ends. One that returns within `QUIET_MS` is the same overload, so flapping
 * adds no lines. Both lines are warnings, as some logs take nothing less.
 */
export function logOverloads(engine: Engine, logger: Logger): void {
  const overloads = new Map<TrafficClass, Overload>();

  const begin = (cls: TrafficClass): void => {
    overloads.set(cls, { beganAt: engine.clock.now(), turnedAwayBefore: turnedAway(cls) });
    logger.warn(
      { class: cls.name },
      `overload began in class ${cls.name}: a queue is not draining, so it is kept short and its excess is refused`,
    );
  };

  const subside = (cls: TrafficClass, overload: Overload): void => {
    const seconds = Math.ceil((engine.clock.now() - overload.beganAt) / SECOND);
    const refused = turnedAway(cls) - overload.turnedAwayBefore;
    const report = (): void => {
      clearTimeout(timer);
      overloads.delete(cls);
      logger.warn(
        { class: cls.name, seconds, refused },
        `overload ended in class ${cls.name}: it lasted ${formatDuration(seconds * SECOND)}, and ${refused} requests were refused`,
      );
    };
    const timer = setTimeout(report, QUIET_MS).unref();
    overload.lull = { timer, report };
  };

  engine.onOverload = (cls, isOverloaded) => {
    const overload = overloads.get(cls);
    if (overload === undefined) return begin(cls);
    clearTimeout(overload.lull?.timer);
    overload.lull = undefined;
    if (!isOverloaded) subside(cls, overload);
  };
  engine.onClose.push(() => {
    for (const { lull } of overloads.values()) lull?.report();
  });
}
