import { checkStore } from '../../core/api/arguments.js';
import { Scheduler } from '../../core/api/scheduler.js';
import type { Store } from '../../core/api/store.js';
import { Engine } from '../../core/engine/engine.js';
import { checkNoStore, unreadKeysWarning } from '../../policy/fronts.js';
import { parsePolicy } from '../../policy/parse.js';
import type { Policy, PolicyInput } from '../../policy/schema.js';
import { systemClock } from '../../util/clock.js';
import { type Link, List } from '../../util/list.js';
import { canonicalAddress } from '../address.js';
import { Gate } from '../gate.js';
import type { Incoming } from '../incoming.js';
import type { Verdict } from '../rules.js';
import { type Logger, SparingLog } from '../sparing-log.js';
import { groupKeysOf, type Identified } from './identified.js';

/** How often the requests in progress are looked at. One timer for all is cheaper than one each. */
const INSPECT_MS = 100;

export type ApplicationPolicy = Omit<PolicyInput, 'store'> & {
  /** Shares the policy with other processes: what `redisStore` returns. */
  store?: Store | undefined;
};

interface Addressed {
  ip?: string | undefined;
  socket: { remoteAddress?: string | undefined };
}

/** An admitted request, which the application's timer looks at until it ends. */
export interface WatchedRequest {
  /** Its place in the list of watched requests, while it is in it. */
  link: Link<WatchedRequest> | undefined;
  inspect(elapsedMs: number, now: number): void;
}

/** What the plugin and the middleware share: a scheduler and its gate inside someone else's server. */
export class Application {
  readonly engine: Engine;
  readonly gate: Gate;
  readonly scheduler: Scheduler;
  readonly log: SparingLog;
  private readonly admitted = new List<WatchedRequest>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor({ store, ...policy }: ApplicationPolicy, logger: Logger) {
    checkStore(store);
    this.log = new SparingLog(logger);
    this.engine = new Engine(this.parse(policy), systemClock);
    this.gate = new Gate(this.engine, this.log);
    this.scheduler = new Scheduler(this.engine, (next) => this.gate.update(this.parse(next)));
    store?.share(this.engine, this.log.onStoreChange);
    this.engine.onClose.push(() => {
      this.gate.rules.close();
      this.log.flush();
    });
  }

  get policy(): Policy {
    return this.engine.policy;
  }

  /** The framework's idea of the client's address stands, unless the policy has proxies of its own to trust. */
  peerOf(request: Addressed): string | undefined {
    const known = this.policy.client.trustProxy.length > 0 ? undefined : request.ip;
    return canonicalAddress(known ?? request.socket.remoteAddress ?? '');
  }

  /** The rules see the identified client, and give what the application has not. */
  judge(incoming: Incoming, identified: Identified): Verdict {
    const { client, class: name, cost } = identified;
    const verdict = this.gate.judge(incoming, `${client ?? ''}` || undefined);
    const group = groupKeysOf(identified);
    if (group !== undefined) verdict.group = group.length > 0 ? group : undefined;
    verdict.class = name || verdict.class;
    verdict.cost = cost ?? verdict.cost;
    return verdict;
  }

  watch(request: WatchedRequest): void {
    request.link = this.admitted.push(request);
    this.timer ??= setInterval(() => this.inspect(), INSPECT_MS).unref();
  }

  unwatch(request: WatchedRequest): void {
    if (request.link !== undefined) this.admitted.remove(request.link);
    request.link = undefined;
  }

  private inspect(): void {
    const now = systemClock.now();
    for (const request of [...this.admitted]) request.inspect(INSPECT_MS, now);
    if (this.admitted.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private parse(given: PolicyInput): Policy {
    checkNoStore(given, 'the first options, not in an update');
    const policy = parsePolicy(given);
    const warning = unreadKeysWarning(given, 'an application');
    if (warning !== undefined) this.log.once({}, warning);
    return policy;
  }
}
