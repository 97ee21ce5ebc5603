import type { Engine } from '../engine/engine.js';
import type { Sharing, StoreListener } from '../engine/sharing.js';

/** Where several schedulers keep one policy's balances and capacity. Make one with `redisStore`. */
export interface Store {
  readonly onError: 'local' | 'refuse';
  readonly shareCapacity: boolean;
  /** @internal Shares an engine's policy, from now until the engine is closed. */
  share(engine: Engine, listener: StoreListener): Sharing;
}
