import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Outcome } from '../core/capacity/settlement.js';
import type { Ticket } from '../core/capacity/state.js';
import type { Engine } from '../core/engine/engine.js';
import { afterReads } from '../http/batch.js';
import type { Gate } from '../http/gate.js';
import type { Headers, Incoming } from '../http/incoming.js';
import { outcomeOf } from '../http/outcome.js';
import type { Verdict } from '../http/rules.js';
import { EVENT_STREAM } from '../http/streams.js';
import type { Policy } from '../policy/schema.js';
import type { Deadline } from './deadline.js';
import { type Fault, faultOf } from './faults.js';
import type { RawHeaders } from './headers.js';
import { Meter } from './metering/meter.js';
import type { Slot } from './slot.js';
import { openTunnel } from './tunnel.js';
import type { Upload, UploadObserver } from './upload.js';
import { asteriskCall } from './upstream/asterisk-call.js';
import { type Call, type Head, type Outgoing, type Receiver, UndiciCall } from './upstream/call.js';
import type { Upstream } from './upstream/upstream.js';

/** What all of a gateway's requests share. A reload can replace `policy` and `upstream`, so read them at each use. */
export interface ProxyContext {
  readonly engine: Engine;
  readonly gate: Gate;
  readonly policy: Policy;
  readonly upstream: Upstream;
}

/** The client's side of a relay: the request to carry, and the response to write. */
interface Downstream {
  readonly request: IncomingMessage;
  readonly incoming: Incoming;
  readonly verdict: Verdict;
  readonly upload: Upload | undefined;
  readonly response: ServerResponse;
}

/** Whoever started a relay. It holds the slot and the deadline, and it alone ends the request. */
export interface RelayOwner extends Downstream {
  readonly proxy: ProxyContext;
  readonly ticket: Ticket | undefined;
  readonly slot: Slot | undefined;
  readonly deadline: Deadline;
  /** Whether the backend still has work to do. */
  readonly working: boolean;
  /** Whether the client has the whole response, or has left. */
  readonly over: boolean;
  /** `served` once the backend has answered in full to a client that was still there. */
  readonly result: string;
  complete(outcome: Outcome): void;
  finishResponse(): void;
  fail(fault: Fault, error?: Error): void;
}

/** Carries an admitted request to the upstream and its response back, each no faster than the other end reads. */
export class Relay implements Receiver, UploadObserver {
  /** The response's status, once it has begun. */
  status: number | undefined = undefined;
  bytes = 0;
  /** A WebSocket or an event stream, which is not expected ever to finish. */
  endless = false;
  /** Whether it is the client's body that is being waited for. */
  awaitsUpload = false;
  /** While it is, the response is finished from here and not by the exchange. */
  isCorked = false;
  meter: Meter | undefined = undefined;
  private call: Call | undefined = undefined;
  private tunnel: Duplex | undefined = undefined;
  private paused = false;
  /**
   * The head and the first chunk wait until this round of reads is over. If they are the whole response, its slot is
   * handed over before any time is spent on them, and they go to the client in one write.
   */
  private heldHead: Head | undefined = undefined;
  private heldChunk: Buffer | undefined = undefined;
  private corked: Duplex | null = null;

  constructor(private readonly exchange: RelayOwner) {}

  send(method: string, path: string, headers: RawHeaders, upgrade: string | undefined): void {
    const { proxy, deadline, upload } = this.exchange;
    const outgoing: Outgoing = { method, path, headers, upgrade, body: upload?.body(this) };
    deadline.set(proxy.policy.timeouts.response);
    this.call =
      path === '*'
        ? asteriskCall(proxy.upstream.url, outgoing, this)
        : new UndiciCall(proxy.upstream, outgoing, this);
  }

  abort(): void {
    this.call?.abort();
    // Unless it is closing already, with the client's last bytes still to write.
    if (this.tunnel?.writableLength === 0 || !this.tunnel?.writableEnded) this.tunnel?.destroy();
  }

  onWaiting(waiting: boolean): void {
    const { slot, deadline, proxy, working } = this.exchange;
    if (!working) return;
    this.awaitsUpload = waiting;
    slot?.waitOnClient('upload', waiting);
    const { idle, response } = proxy.policy.timeouts;
    deadline.set(waiting || this.status !== undefined ? idle : response);
  }

  async beforeLastBytes(): Promise<void> {
    const { slot, deadline, working } = this.exchange;
    if (!working || slot === undefined || slot.held || this.endless) return;
    deadline.clear();
    await slot.retake();
    // An event stream may have begun in the meantime.
    if (this.endless) slot.giveBack();
    this.onWaiting(false);
  }

  onHead(head: Head): void {
    const { exchange } = this;
    if (!this.begin(head)) return;
    this.heldHead = head;
    this.isCorked = true;
    afterReads().then(() => this.uncork());
    if (!EVENT_STREAM.test(`${head.headers['content-type']}`)) return;
    this.becomeEndless();
    if (this.endless && exchange.slot && exchange.request.method === 'POST')
      exchange.proxy.gate.warnOfPostStream(exchange.incoming);
  }

  onData(chunk: Buffer): void {
    this.bytes += chunk.length;
    this.exchange.deadline.touch();
    this.meter?.read(chunk);
    if (this.heldHead !== undefined && this.heldChunk === undefined) this.heldChunk = chunk;
    else if (this.writeHeld()) this.write(chunk);
  }

  onEnd(trailers: Headers): void {
    const { exchange } = this;
    for (const _ in trailers) {
      exchange.response.addTrailers(trailers);
      break;
    }
    exchange.complete(outcomeOf(this.status as number));
  }

  onUpgrade(head: Head, socket: Duplex): void {
    const { request, deadline } = this.exchange;
    this.tunnel = socket;
    if (!this.begin(head)) return;
    openTunnel(request.socket, socket, head, () => deadline.touch());
    this.becomeEndless();
  }

  onError(error: Error): void {
    this.writeHeld();
    this.exchange.fail(faultOf(error), error);
  }

  /** Whose fault it is that the deadline has passed. */
  get stall(): Fault {
    if (this.paused || this.endless || this.awaitsUpload) return 'client-idle';
    return 'upstream-timeout';
  }

  /** Notes that the backend has answered. Returns false if the client is no longer there to hear it. */
  private begin(head: Head): boolean {
    const { exchange } = this;
    const { ticket, proxy } = exchange;
    const { policy } = proxy;
    this.status = head.status;
    if (ticket !== undefined && (policy.costHeader || policy.costField)) {
      this.meter = new Meter(proxy.engine, ticket, policy, head.headers);
    }
    if (exchange.over) {
      exchange.complete(outcomeOf(head.status));
      return false;
    }
    exchange.deadline.set(policy.timeouts.idle);
    const fields = proxy.gate.fieldsOf(ticket);
    for (const name in fields) head.raw.push(name, fields[name] as string);
    return true;
  }

  /** Writes what was held back. Returns false if the head cannot be written, which fails the exchange. */
  private writeHeld(): boolean {
    const { exchange, heldHead: head, heldChunk: chunk } = this;
    if (head === undefined) return true;
    this.heldHead = this.heldChunk = undefined;
    try {
      exchange.response.writeHead(head.status, head.statusText, head.raw);
    } catch (error) {
      this.onError(error as Error);
      return false;
    }
    this.corked = exchange.response.socket;
    this.corked?.cork();
    if (chunk !== undefined) this.write(chunk);
    return true;
  }

  private write(chunk: Buffer): void {
    const { response, working } = this.exchange;
    if (response.write(chunk) || this.paused || !working) return;
    this.setPaused(true);
    // A write to a pipelined response can emit this from within undici's parser, which must not be entered twice.
    response.once('drain', () => process.nextTick(() => this.setPaused(false)));
  }

  private uncork(): void {
    const { exchange } = this;
    this.isCorked = false;
    const isWanted = exchange.working || exchange.result === 'served';
    if (isWanted && this.writeHeld()) {
      if (!exchange.working) exchange.finishResponse();
      else if (this.bytes === 0) exchange.response.flushHeaders();
    }
    this.corked?.uncork();
  }

  private becomeEndless(): void {
    this.endless = !this.exchange.verdict.holdStreams;
    if (this.endless) this.exchange.slot?.giveBack(this.status);
  }

  private setPaused(paused: boolean): void {
    const { slot, verdict, deadline } = this.exchange;
    this.paused = paused;
    deadline.touch();
    if (!verdict.holdStreams) slot?.waitOnClient('download', paused);
    if (paused) this.call?.pause();
    else this.call?.resume();
  }
}
