import { loadDocument } from '../../config/document.js';
import { fileError } from '../../policy/read-text.js';
import type { Policy } from '../../policy/schema.js';
import { linesOf } from '../../sim/logs/lines.js';
import { replay } from '../../sim/replay.js';
import { parseScenario } from '../../sim/scenario.js';
import { simulate } from '../../sim/simulate.js';
import type { Task } from '../../sim/tune/tune.js';
import { backendNotices, type ReplayFlags, replaySettings } from '../replay-options.js';
import type { Spool } from './spool.js';

/** A key of a scenario that starts its line, as none does in a log. */
const SCENARIO_KEY = /^\s*["']?(duration|backend|clients)["']?\s*:(\s|$|["[{])/;
/** JSON on one line. Caddy's log has a `duration` too, but no `clients`. */
const SCENARIO_LINE = /^\s*\{(.*[,\s])?"clients"\s*:\s*[[{]/;
const LINES_LOOKED_AT = 200;

export interface Traffic extends Pick<Task, 'backend' | 'seed' | 'run'> {
  /** What was skipped or assumed in reading it. Known after the first run. */
  notices: string[];
}

async function isScenario(file: string): Promise<boolean> {
  let seen = 0;
  for await (const lines of linesOf(file, () => {})) {
    if (lines.some((line) => SCENARIO_KEY.test(line) || SCENARIO_LINE.test(line))) return true;
    seen += lines.length;
    if (seen >= LINES_LOOKED_AT) break;
  }
  return false;
}

function scenarioTraffic(file: string, policy: Policy, { seed, ...flags }: ReplayFlags): Traffic {
  const [flag] = Object.keys(flags);
  if (flag !== undefined)
    throw fileError(file, `--${flag} is for logs, and this is a scenario, which describes its own run`);
  const scenario = loadDocument(file, (value) => parseScenario(value, 'file', policy));
  return {
    backend: scenario.backend,
    seed: seed ?? scenario.seed,
    notices: [],
    run: async (setup, seed, onProgress) => {
      const { slots, changes = [] } = setup.backend;
      const backend = { ...scenario.backend, slots, changes: [...changes] };
      return simulate({ ...scenario, backend, seed }, setup.policy, { onProgress });
    },
  };
}

function logTraffic(files: string[], policy: Policy, flags: ReplayFlags, spool: Spool): Traffic {
  const settings = replaySettings(flags, policy);
  const traffic: Traffic = {
    backend: settings.backend,
    seed: settings.seed,
    notices: [],
    run: async ({ policy, backend }, seed, onProgress) => {
      const report = await replay(files, policy, { ...settings, backend, seed }, onProgress);
      report.notices.push(...backendNotices(flags, policy));
      traffic.notices = report.notices = report.notices.map((notice) => spool.named(notice));
      for (const skipped of report.skips) skipped.file = spool.named(skipped.file);
      return report;
    },
  };
  return traffic;
}

/** One scenario, or any number of logs. They are told apart by their content. */
export async function trafficOf(
  inputs: string[],
  policy: Policy,
  flags: ReplayFlags,
  spool: Spool,
): Promise<Traffic> {
  const files: string[] = [];
  for (const input of inputs) {
    const file = await spool.fileOf(input);
    if (await isScenario(file)) {
      if (inputs.length > 1) throw fileError(file, 'this is a scenario, which must be the only input');
      const traffic = scenarioTraffic(file, policy, flags);
      // A simulation never yields, so the spool's signal handlers would hold up an interrupt.
      spool.remove();
      return traffic;
    }
    files.push(file);
  }
  return logTraffic(files, policy, flags, spool);
}
