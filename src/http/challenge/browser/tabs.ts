export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

const LISTEN_MS = 500;
/** What a waiting tab sends in place of its rank: any tab at work answers it, and none gives way to it. */
const WAITING = Infinity;

/**
 * Runs `task` in one tab of the site at a time. Web Locks would do this, but not on plain HTTP.
 *
 * A tab starts at once and sends its rank, and an older one that is at work answers with its own. The younger then aborts
 * its task, and starts again when the answers stop. A tab that is closed or frozen does not answer, so it holds up nobody.
 */
export async function inTurn<Result>(
  task: (signal: AbortSignal) => Promise<Result>,
  onWait: () => void,
): Promise<Result> {
  const rank = Date.now() + Math.random();
  const channel = new BroadcastChannel('fairlane');
  let turn = new AbortController();
  let hasHeardOlder = false;
  channel.onmessage = ({ data: other }: MessageEvent<number>) => {
    if (other < rank) {
      hasHeardOlder = true;
      turn.abort();
    } else if (!turn.signal.aborted) channel.postMessage(rank);
  };
  try {
    for (; ; turn = new AbortController()) {
      turn.signal.onabort = onWait;
      channel.postMessage(rank);
      try {
        return await task(turn.signal);
      } catch (error) {
        if (!turn.signal.aborted) throw error;
      }
      while (hasHeardOlder) {
        hasHeardOlder = false;
        channel.postMessage(WAITING);
        await sleep(LISTEN_MS);
      }
    }
  } finally {
    channel.close();
  }
}
