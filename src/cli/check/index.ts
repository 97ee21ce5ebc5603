import { Command } from 'commander';
import { type ClassSettings, classSettingsOf } from '../../core/capacity/settings.js';
import { limitsOfRules } from '../../http/rule-limits.js';
import { Rules } from '../../http/rules.js';
import { type Limit, resolveLimits } from '../../limits/limit.js';
import { formatProblems, MOST_SHOWN, printable } from '../../policy/problems.js';
import type { Policy } from '../../policy/schema.js';
import { formatRate } from '../../policy/units.js';
import { chosenPolicy, configOption } from '../chosen-policy.js';
import { type DescribedLimit, described } from '../output/limit-words.js';
import { type Column, formatPercent, formatTable, type Paint, painter } from '../output/table.js';
import { type Warning, warningsOf } from '../warnings.js';
import { isBounded, sharesOf } from './shares.js';

interface ClassReport {
  weight: number;
  weightPer: string;
  /** With one busy client in every class. */
  share: number;
  /** With `CROWD` of them. */
  crowdedShare: number;
  caps: string[];
}

interface Report {
  classes: Record<string, ClassReport>;
  limits: (DescribedLimit & { where: string })[];
  warnings: Warning[];
}

const CROWD = 10;
const SHARE = 'Share under full load';
const COLUMNS: Column[] = [
  { title: 'Class', align: 'left' },
  { title: 'Weight' },
  { title: 'Per', align: 'left' },
  { title: '1 client each', group: SHARE },
  { title: `${CROWD} clients each`, group: SHARE },
  { title: 'At most', align: 'left' },
];

function capsOf({ concurrency, refill, clientConcurrency, pace }: ClassSettings): string[] {
  return [
    concurrency < Infinity && `${concurrency} at a time`,
    refill && formatRate(refill),
    clientConcurrency < Infinity && `${clientConcurrency} at a time per client`,
    pace && `${formatRate(pace)} per client`,
  ].filter((cap) => typeof cap === 'string');
}

function reportOn(policy: Policy): Report {
  const settings = classSettingsOf(policy);
  const [shares, crowded] = [sharesOf(policy, settings, 1), sharesOf(policy, settings, CROWD)];
  const classes = [...settings].map(([name, own]): [string, ClassReport] => [
    name,
    {
      weight: own.weight,
      weightPer: own.weightPer,
      share: shares.get(name) ?? 0,
      crowdedShare: crowded.get(name) ?? 0,
      caps: capsOf(own),
    },
  ]);

  const at = (where: string, limits: readonly Limit[]): Report['limits'] =>
    limits.map((limit) => ({ where, ...described(limit) }));
  const common = at('every class', resolveLimits(policy.limits, 'all'));
  const inherited = new Set(common.map(({ name, description }) => `${name} ${description}`));
  const limits = [
    ...common,
    ...[...settings]
      .flatMap(([name, own]) => at(`class ${name}`, own.limits))
      .filter(({ name, description }) => !inherited.has(`${name} ${description}`)),
    ...limitsOfRules(policy.rules).flatMap((limits, index) => at(`rules[${index}]`, limits)),
  ];
  return { classes: Object.fromEntries(classes), limits, warnings: warningsOf(policy) };
}

/** Lays out the first of many items, and counts the rest. */
function firstOf<T>(items: T[], format: (shown: T[]) => string): string {
  const rest = items.length - MOST_SHOWN;
  return format(items.slice(0, MOST_SHOWN)) + (rest > 0 ? `\n... and ${rest} more; --json lists all` : '');
}

function formatReport(policy: Policy, { classes, limits, warnings }: Report, paint: Paint): string {
  const rows = Object.entries(classes).map(([name, { weight, weightPer, share, crowdedShare, caps }]) => [
    name,
    `${weight}`,
    weightPer,
    formatPercent(share),
    formatPercent(crowdedShare),
    caps.join(', '),
  ]);
  const columns = rows.some((row) => row.at(-1)) ? COLUMNS : COLUMNS.slice(0, -1);
  const limitLines = limits.map(({ where, name, description }) =>
    printable(`  ${where}: "${name}" ${description}`),
  );
  const paragraphs = [
    firstOf(rows, (shown) => formatTable(columns, shown, paint)),
    isBounded(policy)
      ? `Shares are of ${policy.fairness === 'time' ? "the backend's time" : 'the cost served'}. What a class does not use goes to the others.`
      : 'These shares apply only once there is a top-level capacity to share.',
    limits.length > 0
      ? `Limits, for each client:\n${firstOf(limitLines, (shown) => shown.join('\n'))}`
      : 'No limits are set.',
    policy.dryRun && 'dryRun is on: nothing waits and nothing is refused.',
    formatProblems(warnings)
      .map((line) => `${paint('yellow', 'warning:')} ${line}`)
      .join('\n'),
  ];
  return paragraphs.filter(Boolean).join('\n\n');
}

function check({ config, json }: { config?: string; json?: true }): void {
  const policy = chosenPolicy(config);
  // Reads the address files, and throws for a bad one.
  new Rules(policy).close();
  const report = reportOn(policy);
  const heading = `${printable(config ?? 'The starter policy')} is valid.\n\n`;
  console.log(
    json ? JSON.stringify(report, null, 2) : heading + formatReport(policy, report, painter(process.stdout)),
  );
}

export function checkCommand(): Command {
  return new Command('check')
    .description("validate a policy, and show each class's share, each limit and what looks wrong")
    .addOption(configOption())
    .option('--json', 'print the result as JSON')
    .action(check);
}
