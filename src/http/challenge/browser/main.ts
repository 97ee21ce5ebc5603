// The script of the challenge's page: gets a pass and reloads, or says why it cannot.
import { earnPass, hasPass } from './pass.js';
import { inTurn } from './tabs.js';

const KEY = 'fairlane-reloads';
const MOST_RELOADS = 3;
/** A reload that began this soon after we asked for one is ours. */
const SOON_MS = 5000;

function isReload(): boolean {
  const [navigation] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
  // A browser that does not say might be in a loop.
  return (navigation?.type ?? 'reload') === 'reload';
}

/** How many of our reloads in a row have led back to this page. */
function reloadsSoFar(): number {
  const { count = 0, at = 0 } = JSON.parse(sessionStorage.getItem(KEY) ?? '{}');
  const startedAt = Date.now() - performance.now();
  return isReload() && startedAt - at < SOON_MS ? count : 0;
}

/** Counts a reload that is about to be made. False if it would be part of a loop. */
function mayReload(): boolean {
  try {
    const count = reloadsSoFar() + 1;
    sessionStorage.setItem(KEY, JSON.stringify(count > MOST_RELOADS ? {} : { count, at: Date.now() }));
    return count <= MOST_RELOADS;
  } catch {
    // With no storage to count in, one reload is all that is safe.
    return !isReload();
  }
}

const OBSTACLES = {
  cookies: 'That needs a cookie, and yours did not reach the site. Cookies may be turned off.',
  refused: 'The site could not give you a pass just now.',
  ignored: 'The site keeps asking for a pass, though you have one.',
  broken: 'The puzzle could not be solved in this browser.',
};
type Obstacle = keyof typeof OBSTACLES;

const progress = document.querySelector('progress') as HTMLProgressElement;
const status = document.querySelector('[role=status]') as HTMLElement;
const waitLink = document.querySelector('a') as HTMLAnchorElement;

/** A screen reader reads out each change, so the same text is not set twice. */
function say(text: string): void {
  if (status.textContent !== text) status.textContent = text;
}

function showProgress(part: number): void {
  progress.value = part;
}

async function getPass(signal: AbortSignal): Promise<Obstacle | undefined> {
  // Another tab may have earned it by now.
  if (await hasPass()) return undefined;
  signal.throwIfAborted();
  if (!navigator.cookieEnabled) return 'cookies';
  say('Solving it now. There is nothing you need to do.');
  if (!(await earnPass(signal, showProgress))) return 'refused';
  return (await hasPass()) ? undefined : 'cookies';
}

function giveUp(obstacle: Obstacle): void {
  progress.hidden = true;
  say(`${OBSTACLES[obstacle]} You can still get in.`);
}

async function main(): Promise<void> {
  waitLink.hash = location.hash;
  progress.hidden = false;
  showProgress(0);
  const obstacle = await inTurn(getPass, () => say('Another of your tabs is solving it.'));
  if (obstacle !== undefined) return giveUp(obstacle);
  if (!mayReload()) return giveUp('ignored');
  showProgress(1);
  say('Done. Loading your page.');
  // A reload keeps the fragment, and cannot lead to another site.
  location.reload();
}

main().catch(() => giveUp('broken'));
