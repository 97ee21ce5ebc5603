import type { IncomingMessage } from 'node:http';
import { ByteQueue, SMALL_BODY } from '../bodies.js';
import type { RequestLifecycle } from '../lifecycle/lifecycle.js';

// Node has no events for the progress of a body that someone else reads, so these wrap methods of one request.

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
