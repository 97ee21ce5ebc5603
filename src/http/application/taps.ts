import type { IncomingMessage, ServerResponse } from 'node:http';
import { ByteQueue, EVENT_STREAM, SMALL_BODY } from '../bodies.js';
import type { RequestLifecycle } from '../lifecycle/lifecycle.js';

// Node has no events for what someone else reads of a request or writes to a response, so these wrap the methods of one.

/** Whether a body is still on its way. HTTP/2 sends none before it is asked for, so it is not waited for. */
export function awaitsBody({ headers, complete, httpVersionMajor }: IncomingMessage): boolean {
  if (complete !== false || httpVersionMajor !== 1) return false;
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

/** The length of a body that is small enough to be read ahead, or else 0. */
export function smallLength({ headers }: IncomingMessage): number {
  const length = Number(headers['content-length']);
  return length <= SMALL_BODY ? length : 0;
}

/**
 * Collects a waiting request's body, and stops the socket once more than `room` bytes have come. At the body's end, or
 * when the result is called, they go to the request's own buffer as one chunk, where the application finds them unread.
 */
export function holdBody(request: IncomingMessage, room: number, onEnd: () => void): () => void {
  const { push } = request;
  const held = new ByteQueue(room);
  let isHolding = true;
  const handOver = (): void => {
    isHolding = false;
    if (held.length > 0) push.call(request, held.shift());
  };
  request.push = (chunk, encoding) => {
    if (!isHolding) return push.call(request, chunk, encoding);
    if (chunk !== null) {
      held.push(chunk);
      return held.length <= room;
    }
    handOver();
    onEnd();
    return push.call(request, null);
  };
  // The buffer may have filled before now, which pauses the socket.
  if (room > 0 && request.readableLength >= request.readableHighWaterMark) request.socket.resume();
  return handOver;
}

/** Whether the application is reading a body of which it has had all that has come. */
function awaitsUpload(request: IncomingMessage): boolean {
  if (request.complete !== false || request.readableLength > 0) return false;
  return request.readableFlowing === true || request.listenerCount('readable') > 0;
}

/** Reports whenever the application waits for more of a body, and keeps its end back until the request holds a slot. */
export function watchUpload(request: IncomingMessage, lifecycle: RequestLifecycle): void {
  if (request.complete !== false) return;
  const { push, read } = request;
  let hasEnded = false;
  const report = (): void => lifecycle.waitOnClient('upload', !hasEnded && awaitsUpload(request));
  request.read = (size) => {
    const chunk = read.call(request, size);
    report();
    return chunk;
  };
  request.push = (chunk, encoding) => {
    hasEnded = chunk === null;
    const wantsMore = !hasEnded && push.call(request, chunk, encoding);
    report();
    if (hasEnded) lifecycle.beforeLastBytes(() => push.call(request, null));
    return wantsMore;
  };
  request.on('pause', report);
  report();
}

/** A response takes a turn or two of the event loop to leave, which is not its client's doing. */
const LEAVING_MS = 50;

type Method = (...args: unknown[]) => unknown;

/** Tells `listener` of each call of an object's method, just before it is made. */
export function beforeCall<T>(target: T, name: keyof T, listener: (args: unknown[]) => void): void {
  const method = target[name] as Method;
  (target[name] as Method) = function (this: T, ...args) {
    listener(args);
    return method.apply(this, args);
  };
}

/** Whether a response has begun, or has a stream piped to it. `pipe` listens for `unpipe` on its destination. */
export function isAnswered(response: ServerResponse): boolean {
  return response.headersSent || response.writableEnded || response.listenerCount('unpipe') > 0;
}

/** Calls back at each attempt to answer. Senders of files and streams never `end` a response whose client has left. */
export function onAnswer(response: ServerResponse, listener: () => void): void {
  for (const name of ['writeHead', 'write', 'end'] as const) beforeCall(response, name, listener);
  response.on('pipe', listener);
}

function isContentType(name: string): boolean {
  return name.length === 12 && name.toLowerCase() === 'content-type';
}

/** The content type among the headers that `writeHead` was given, in any of their forms. */
function typeIn(given: unknown): unknown {
  if (typeof given !== 'object' || given === null) return undefined;
  if (Array.isArray(given)) {
    const flat = given.flat();
    const index = flat.findIndex((name) => isContentType(`${name}`));
    return index >= 0 ? flat[index + 1] : undefined;
  }
  const headers = given as Record<string, unknown>;
  return headers['content-type'] ?? headers[Object.keys(headers).find(isContentType) ?? ''];
}

/** Calls back when a response turns out to be an event stream. Every request pays for this, hence no `beforeCall`. */
export function onEventStream(response: ServerResponse, listener: (status: number) => void): void {
  const writeHead = response.writeHead as Method;
  (response.writeHead as Method) = function (this: ServerResponse, status, second, third) {
    const type = typeIn(third ?? second) ?? response.getHeader('content-type');
    if (typeof type === 'string' && EVENT_STREAM.test(type)) listener(Number(status));
    // Some wrappers, such as on-headers, go by the number of arguments.
    // biome-ignore lint/complexity/noArguments: rest parameters would be copied twice
    return Reflect.apply(writeHead, this, arguments);
  };
}

export function countBytes(response: ServerResponse, add: (bytes: number) => void): void {
  let ended = false;
  const count = ([chunk, encoding]: unknown[]): void => {
    if (ended || (typeof chunk !== 'string' && !(chunk instanceof Uint8Array))) return;
    add(Buffer.byteLength(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : undefined));
  };
  beforeCall(response, 'write', count);
  // The `end` of HTTP/2 passes its chunk on to `write`.
  beforeCall(response, 'end', (args) => {
    count(args);
    ended = true;
  });
}

/** Reports whenever what the application has written waits for the client to read it. */
export function watchDownload(response: ServerResponse, lifecycle: RequestLifecycle): void {
  const [write, end] = [response.write, response.end] as [Method, Method];
  let isListening = false;
  (response.write as Method) = function (this: ServerResponse, ...args) {
    const hasRoom = write.apply(this, args);
    if (hasRoom === false && !isListening) {
      isListening = true;
      response.on('drain', () => lifecycle.waitOnClient('download', false));
    }
    lifecycle.waitOnClient('download', hasRoom === false && !lifecycle.isOver);
    return hasRoom;
  };
  (response.end as Method) = function (this: ServerResponse, ...args) {
    const result = end.apply(this, args);
    if (response.writableFinished || lifecycle.isOver) return result;
    const timer = setTimeout(() => lifecycle.waitOnClient('download', true), LEAVING_MS).unref();
    response.once('close', () => clearTimeout(timer));
    return result;
  };
}

/** Calls back when a request to upgrade is granted. WebSocket libraries write that straight to the socket. */
export function onHandshake(request: IncomingMessage, response: ServerResponse, listener: () => void): void {
  if (request.headers.upgrade === undefined) return;
  const { socket } = response;
  if (socket === null) {
    // Some libraries shake hands first, and only then route the request with a response that leads nowhere.
    if ('upgrade' in request && request.upgrade === true) listener();
    return;
  }
  const write = socket.write as Method;
  (socket.write as Method) = function (this: unknown, ...args) {
    (socket.write as Method) = write;
    if (`${(args[0] as string | Buffer).slice(0, 12)}` === 'HTTP/1.1 101') listener();
    return write.apply(this, args);
  };
}
