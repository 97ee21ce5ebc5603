import type { Gate } from '../../http/gate.js';
import type { Headers } from '../../http/incoming.js';
import type { Upload } from '../upload.js';
import { type BodyReader, bodyReader } from './body-reader.js';
import { JsonBody } from './formats.js';
import { PromptCount } from './token-counts.js';

/**
 * The estimate of a request's input. A long body is estimated twice: by its start before it queues, and in full as it
 * goes to the upstream. So a waiting request holds only that start, and what follows is never guessed at.
 */
export class Prompt {
  private count = new PromptCount();
  private atLeast = 0;
  private reader: BodyReader | undefined = undefined;

  constructor(
    private readonly upload: Upload,
    private readonly headers: Headers,
    private readonly gate: Gate,
  ) {}

  get tokens(): number {
    return Math.max(this.atLeast, this.count.tokens);
  }

  /** Counts what has been read ahead. */
  readStart(): void {
    this.reader = this.open();
    this.reader?.write(this.upload.start);
    this.end(() => {});
  }

  /** Counts the body as it is sent, unless its start was all of it. */
  follow(): void {
    if (this.upload.isRead) return;
    this.atLeast = this.tokens;
    this.reader = this.open();
    this.upload.watch((chunk) => this.reader?.write(chunk));
  }

  /** No more of the body will be sent. Calls back when what was is counted: at once, unless it is being decoded. */
  end(then: () => void): void {
    const { reader } = this;
    if (reader === undefined) then();
    else
      reader.end(() => {
        if (this.reader === reader) this.reader = undefined;
        then();
      });
  }

  /** Servers take the body for JSON whatever its type says. */
  private open(): BodyReader | undefined {
    this.count = new PromptCount();
    return bodyReader(this.count, this.headers, this.gate, JsonBody);
  }
}
