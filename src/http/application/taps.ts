import type { IncomingMessage, ServerResponse } from 'node:http';
import { EVENT_STREAM, SMALL_BODY } from '../streams.js';

// Node has no events for what follows, so most of these wrap a method of one request or one response.

type Method = (...args: unknown[]) => unknown;

/** Tells `listener` of each call of an object's method, just before it is made. */
export function beforeCall<T>(target: T, name: keyof T, listener: (args: unknown[]) => void): void {
  const method = target[name] as Method;
  (target[name] as Method) = function (this: T, ...args) {
    listener(args);
    return method.apply(this, args);
  };
}

/** Whether a small body is still on its way. HTTP/2 sends none before it is asked for, so it is not waited for. */
export function awaitsSmallBody({ headers, complete, httpVersionMajor }: IncomingMessage): boolean {
  const length = headers['content-length'];
  if (length === undefined || complete !== false || httpVersionMajor !== 1) return false;
  return Number(length) > 0 && Number(length) <= SMALL_BODY;
}

/** Lets a whole body collect in the request's own buffer, where the application finds it unread. */
export function readAhead(request: IncomingMessage): Promise<void> {
  return new Promise((resolve) => {
    const { push } = request;
    request.push = (chunk, encoding) => {
      push.call(request, chunk, encoding);
      if (chunk === null) resolve();
      return true;
    };
    // The buffer may have filled before now, which pauses the socket.
    if (request.readableLength >= request.readableHighWaterMark) request.socket.resume();
  });
}

/** Keeps the end of a body from the application until `onEnd` lets it go. */
export function holdEnd(request: IncomingMessage, onEnd: (letGo: () => void) => void): void {
  const { push } = request;
  request.push = (chunk, encoding) => {
    if (chunk !== null) return push.call(request, chunk, encoding);
    request.push = push;
    onEnd(() => request.push(null));
    return false;
  };
}

/** Whether the application is reading a body of which it has had all that has come. */
export function awaitsUpload(request: IncomingMessage): boolean {
  if (request.complete !== false || request.readableLength > 0) return false;
  return request.readableFlowing === true || request.listenerCount('readable') > 0;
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
