import type { PolicyInput } from '../../policy/schema.js';
import { startThread } from './thread.js';

/** Starts what stands in front of the backend at `upstream`, which has `slots`. The load goes to its `url`. */
export type Front = (upstream: string, slots: number) => Promise<{ url: string; close(): Promise<void> }>;

export const noFront: Front = async (url) => ({ url, close: async () => {} });

/** The real gateway, in a thread, on a free loopback port. */
export function gatewayFront(policy: PolicyInput): Front {
  return (upstream) =>
    startThread(new URL('./gateway-thread.js', import.meta.url), {
      ...policy,
      upstream,
      listen: '127.0.0.1:0',
    });
}
