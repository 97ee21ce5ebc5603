import { Client, type Dispatcher } from 'undici';
import type { Fate } from '../tally.js';
import { send } from './send.js';

/**
 * As many connections as there are requests open. undici's pool searches all of its connections for a free one, which
 * slows the generator when thousands of requests wait.
 */
export class Connections {
  private readonly all: Client[] = [];
  private readonly idle: Client[] = [];

  constructor(
    private readonly url: string,
    private readonly options: Client.Options,
  ) {}

  /** How many requests have been sent and not answered. */
  get open(): number {
    return this.all.length - this.idle.length;
  }

  send(request: Dispatcher.DispatchOptions, done: (outcome: Fate) => void): void {
    const client = this.idle.pop() ?? this.add();
    send(client, request, (outcome) => {
      this.idle.push(client);
      done(outcome);
    });
  }

  async destroy(): Promise<void> {
    await Promise.all(this.all.map((client) => client.destroy()));
  }

  private add(): Client {
    const client = new Client(this.url, this.options);
    this.all.push(client);
    return client;
  }
}
