import { setMaxListeners } from 'node:events';
import { show } from '../policy/problems.js';
import { watchAbort } from '../util/abort-watch.js';
import { systemClock } from '../util/clock.js';

const followers = new WeakMap<AbortSignal, AbortSignal>();
/** Node holds a followed signal weakly, and a Request's signal stops working once the Request is collected. */
const keptAlive = new WeakMap<AbortSignal, object>();

/**
 * A signal that aborts with the call's own. `fetch` leaves its listener on a signal until the next garbage
 * collection; on a follower, the caller's signal gets none, and can still abort the reading of the body.
 */
export function signalOf(input: unknown, init: RequestInit): AbortSignal | undefined {
  const source = init.signal === undefined && input instanceof Request ? input.signal : init.signal;
  if (source === undefined || source === null) return undefined;
  if (!(source instanceof AbortSignal)) {
    throw new TypeError(`signal: expected an AbortSignal, got ${show(source)}`);
  }
  let follower = followers.get(source);
  if (follower === undefined) {
    follower = AbortSignal.any([source]);
    setMaxListeners(Infinity, follower);
    followers.set(source, follower);
    keptAlive.set(follower, init.signal ?? (input as Request));
  }
  return follower;
}

export function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const cancel = systemClock.setTimer(() => {
      unwatch?.();
      resolve();
    }, ms);
    const abort = (): void => {
      cancel();
      unwatch?.();
      reject(signal?.reason);
    };
    const unwatch = signal && watchAbort(signal, abort);
  });
}
