import type { IncomingMessage, ServerResponse } from 'node:http';
import { EVENT_STREAM } from '../bodies.js';
import type { RequestLifecycle } from '../lifecycle/lifecycle.js';

// Node has no events for what someone else writes to a response, so these wrap methods of one response.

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
