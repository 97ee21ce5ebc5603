import { createReadStream, createWriteStream, existsSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { PolicyError } from '../../policy/problems.js';
import { fileError } from '../../policy/read-text.js';
import { nameOf } from '../../sim/logs/lines.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

function isPipe(input: string): boolean {
  if (input === '-') return true;
  return existsSync(input) && !statSync(input).isFile() && !statSync(input).isDirectory();
}

/** Copies of the inputs that can be read only once, as a search reads its input many times. */
export class Spool {
  private folder: string | undefined;
  /** From the path of a copy to the name of its input. */
  private readonly names = new Map<string, string>();

  /** A file with the content of `input`. */
  async fileOf(input: string): Promise<string> {
    if (!isPipe(input)) return input;
    const name = nameOf(input);
    if ([...this.names.values()].includes(name)) throw fileError(name, 'it is given twice');
    if (this.folder === undefined) {
      this.folder = mkdtempSync(join(tmpdir(), 'fairlane-tune-'));
      for (const signal of SIGNALS) process.on(signal, this.onSignal);
    }
    const copy = join(this.folder, `${this.names.size}.copy`);
    this.names.set(copy, name);
    await pipeline(input === '-' ? process.stdin : createReadStream(input), createWriteStream(copy));
    return copy;
  }

  /** The text with each copy called by the name of its input. */
  named(text: string): string {
    return [...this.names].reduce((named, [copy, name]) => named.replaceAll(copy, () => name), text);
  }

  namedError(error: unknown): unknown {
    if (!(error instanceof PolicyError)) return error;
    return new PolicyError(error.problems.map((one) => ({ ...one, place: this.named(one.place ?? '') })));
  }

  remove(): void {
    for (const signal of SIGNALS) process.off(signal, this.onSignal);
    if (this.folder !== undefined) rmSync(this.folder, { recursive: true, force: true });
  }

  private readonly onSignal = (signal: NodeJS.Signals): void => {
    this.remove();
    process.kill(process.pid, signal);
  };
}
