import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const pipelined = new WeakMap<Socket, Set<() => void>>();

/**
 * Calls back once, when a response is over: sent in full, or left by its client. The request's own events cannot
 * tell, as it closes when its body has been read.
 */
export function onResponseOver(
  request: IncomingMessage,
  response: ServerResponse,
  callback: () => void,
): void {
  if (response.socket !== null) {
    response.on('close', callback);
    return;
  }
  // A pipelined response that has not had its turn on the socket hears nothing when the socket closes.
  const callbacks = callbacksOf(request.socket);
  const once = (): void => {
    if (callbacks.delete(once)) callback();
  };
  callbacks.add(once);
  response.on('close', once);
}

function callbacksOf(socket: Socket): Set<() => void> {
  const known = pipelined.get(socket);
  if (known !== undefined) return known;
  const callbacks = new Set<() => void>();
  pipelined.set(socket, callbacks);
  socket.once('close', () => {
    for (const callback of [...callbacks].reverse()) callback();
  });
  return callbacks;
}

/** Breaks off a response so that the client cannot take the part that it has for the whole. */
export function cut(response: ServerResponse): void {
  const { socket, req } = response;
  // Before HTTP/1.1 an orderly close is how a body ends.
  if (Number(req.httpVersion) < 1.1 && socket?.writable) reset(socket);
  // A pipelined response has no socket yet. Since Node 24, destroying it leaves the connection open.
  else response.once('socket', (assigned: Socket) => assigned.destroy()).destroy();
}

function reset(socket: Socket): void {
  try {
    socket.resetAndDestroy();
  } catch {
    // Only bare TCP has a reset. A Unix socket or TLS has not.
    socket.destroy();
  }
}
