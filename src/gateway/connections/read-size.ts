import type { Socket } from 'node:net';

/** Enough for most requests' heads. */
export const SHORT_READ = 2 * 1024;
/** What Node reads at a time if left alone. */
const LONG_READ = 64 * 1024;

/** Every socket is read into this, and the bytes are copied out at once. */
const landing = new ArrayBuffer(LONG_READ);
const short = new Uint8Array(landing, 0, SHORT_READ);

/** What Node's own `onread` option works with. That option is not offered for the sockets that a server accepts. */
interface Handle {
  readonly bytesRead: number;
  useUserBuffer(buffer: Uint8Array): void;
  /** Returns the buffer for the next read. */
  onread(bytes: ArrayBuffer | undefined): Uint8Array | undefined;
}

/**
 * Has a socket read `SHORT_READ` bytes at a time, or as many more as `next` asks for after a read. Otherwise 64 KiB of
 * a body come in with its head, before anyone can tell whether there is room for them.
 */
export function sizeReads(socket: Socket, next: () => number): void {
  const handle = (socket as Socket & { _handle: Handle })._handle;
  const { onread } = handle;
  let total = handle.bytesRead;
  handle.useUserBuffer(short);
  handle.onread = () => {
    const length = handle.bytesRead - total;
    total += length;
    onread.call(handle, landing.slice(0, length));
    const size = Math.min(next(), LONG_READ);
    return size > SHORT_READ ? new Uint8Array(landing, 0, size) : short;
  };
}
