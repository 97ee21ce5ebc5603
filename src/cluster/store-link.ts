import type { StoreConnection } from './store.js';

/** A connection to the store, and whether it is worth waiting for. One failure says no, until the fleet has got through again. */
export class StoreLink {
  up = true;

  /** `onChange` is given the cause when the store goes, and nothing when it is back. */
  constructor(
    readonly connection: StoreConnection,
    private readonly onChange: (cause: Error | undefined) => void,
  ) {}

  fail(cause: Error): void {
    if (!this.up) return;
    this.up = false;
    this.onChange(cause);
  }

  restore(): void {
    if (this.up) return;
    this.up = true;
    this.onChange(undefined);
  }
}
