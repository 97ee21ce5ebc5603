/** After a line, its like are counted for this long and then reported in one. */
export const QUIET_MS = 10_000;

export type Logger = Record<'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** A log that a flood of requests cannot flood. */
export class SparingLog {
  private readonly quiet = new Map<string, { count: number; timer: NodeJS.Timeout; report(): void }>();
  private readonly said = new Set<string>();

  constructor(readonly logger: Logger) {}

  /** Warns the first time only. */
  once(fields: object, message: string): void {
    if (this.said.has(message)) return;
    this.said.add(message);
    this.logger.warn(fields, message);
  }

  /** The store goes and comes back too seldom to need sparing. Both are warnings, as some logs take nothing less. */
  readonly onStoreChange = (
    message: string,
    cause: Error | undefined,
    level: 'warn' | 'error' = 'warn',
  ): void => this.logger[level](cause ? { cause: cause.message } : {}, message);

  /** Logs the first line of a `kind` at once, and from then on a count. */
  sparingly(level: 'warn' | 'error', kind: string, fields: object, message: string): void {
    const known = this.quiet.get(kind);
    if (known !== undefined) {
      known.count++;
      return;
    }
    this.logger[level](fields, message);
    const report = (): void => {
      if (entry.count > 0) this.logger[level]({ repeated: entry.count }, message);
      entry.count = 0;
    };
    const tick = (): void => {
      if (entry.count > 0) entry.timer.refresh();
      else this.quiet.delete(kind);
      report();
    };
    const entry = { count: 0, timer: setTimeout(tick, QUIET_MS).unref(), report };
    this.quiet.set(kind, entry);
  }

  /** Writes the counts that are still owed. */
  flush(): void {
    for (const { timer, report } of this.quiet.values()) {
      clearTimeout(timer);
      report();
    }
    this.quiet.clear();
  }
}
