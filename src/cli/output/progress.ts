import { printable } from '../../policy/problems.js';

const BAR_WIDTH = 24;
const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

export type ProgressStream = Pick<NodeJS.WriteStream, 'write' | 'isTTY' | 'columns'>;

/**
 * One step of a long command. A terminal gets a bar that is gone when the step ends; a pipe gets one plain
 * line. The cursor is never hidden, so an interrupt leaves nothing to restore.
 */
export class Progress {
  private readonly label: string;
  private readonly animated: boolean;
  private drawn = '';

  constructor(
    label: string,
    private readonly stream: ProgressStream = process.stderr,
  ) {
    this.label = printable(label);
    this.animated = stream.isTTY && process.env.TERM !== 'dumb';
    if (this.animated) this.update(0);
    else stream.write(`${this.label} ...\n`);
  }

  /** `share` is how much is done, from 0 to 1. */
  update(share: number): void {
    if (!this.animated) return;
    const done = Math.min(Math.max(share, 0), 1);
    const bar = '█'.repeat(Math.round(done * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
    const percent = `${Math.floor(done * 100)}%`.padStart(4);
    // A line that wraps cannot be erased.
    const line = `${bar} ${percent}  ${this.label}`.slice(0, (this.stream.columns || 80) - 1);
    if (line !== this.drawn) this.stream.write(CLEAR_LINE + line);
    this.drawn = line;
  }

  end(): void {
    if (this.animated) this.stream.write(CLEAR_LINE);
  }
}

/** Shows progress by the clock, for work whose duration is known beforehand. */
export async function withProgress<T>(label: string, expectedMs: number, work: () => Promise<T>): Promise<T> {
  const progress = new Progress(label);
  const start = performance.now();
  const timer = setInterval(
    () => progress.update(Math.min((performance.now() - start) / expectedMs, 0.99)),
    REDRAW_MS,
  );
  try {
    return await work();
  } finally {
    clearInterval(timer);
    progress.end();
  }
}
