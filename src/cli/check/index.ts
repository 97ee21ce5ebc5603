import { Command } from 'commander';
import { type ClassSettings, classSettingsOf } from '../../core/capacity/settings.js';
import { limitsOfRules } from '../../http/rule-limits.js';
import { Rules } from '../../http/rules.js';
import { type Limit, resolveLimits } from '../../limits/limit.js';
import { weightsOf } from '../../policy/limits-schema.js';
import { formatProblems, MOST_SHOWN, printable } from '../../policy/problems.js';
import { type Policy, type Rule, usesStanding, withServersCap } from '../../policy/schema.js';
import { formatDuration, formatRate } from '../../policy/units.js';
import { chosenPolicy, configOption } from '../chosen-policy.js';
import { type Metering, meteringWords } from '../output/cost-words.js';
import { type DescribedLimit, described } from '../output/limit-words.js';
import { type QueueReport, queueReportOf, queueWords } from '../output/queue-words.js';
import { type Column, formatPercent, formatTable, type Paint, painter } from '../output/table.js';
import { type Warning, warningsOf } from '../warnings.js';
import {
  checkKeys,
  type DenialReport,
  denialsOf,
  denialWords,
  type JwtReport,
  jwtReportOf,
  jwtWords,
} from './access.js';
import { givesGroups, hasPriorities, whenChallenged } from './features.js';
import { healthWords, type ServersReport, serversReportOf, serverWords, totalWords } from './servers.js';
import { isBounded, sharesOf } from './shares.js';

interface ClassReport {
  weight: number;
  weightPer: string;
  priority: number;
  /** Slots that no other class may take. */
  reserve: number;
  /** With one busy client in every class. */
  share: number;
  /** With `CROWD` of them. */
  crowdedShare: number;
  caps: string[];
  queue: QueueReport;
}

interface PolicyReport extends ServersReport {
  classes: Record<string, ClassReport>;
  priorityFloor: number;
  /** The calm time that makes a client regular. Null if no rule asks. */
  regularAfterMs: number | null;
  /** Null if it is off. It says how many secrets there are, and never what they are. */
  challenge: { afterMs: number; ttlMs: number; secrets: number } | null;
  jwt: JwtReport | null;
  /** Each rule that sets `deny`. */
  denials: DenialReport[];
  /** Each place that gives levels of groups. */
  groups: { where: string; levels: string[] }[];
  limits: (DescribedLimit & { where: string })[];
  /** Each place that sets `tokens` or `costField`. */
  metering: (Metering & { where: string })[];
  upstreamHost: Policy['upstreamHost'];
  /** Null if the gateway takes it from its limit on open files. */
  maxConnections: number | null;
  warnings: Warning[];
}

const CROWD = 10;
const SHARE = 'Share under full load';

function capsOf({ concurrency, refill, clientConcurrency, pace }: ClassSettings): string[] {
  return [
    concurrency < Infinity && `${concurrency} at a time`,
    refill && formatRate(refill),
    clientConcurrency < Infinity && `${clientConcurrency} at a time per client`,
    pace && `${formatRate(pace)} per client`,
  ].filter((cap) => typeof cap === 'string');
}

function meteringOf(policy: Policy): PolicyReport['metering'] {
  const at = (where: string, { tokens, costField }: Policy | Rule): PolicyReport['metering'] =>
    tokens === undefined && costField === undefined
      ? []
      : [{ where, tokens: weightsOf(tokens) ?? null, costField: costField ?? null }];
  const ofRules = policy.rules.flatMap((rule, index) => at(`rules[${index}]`, rule));
  return [...ofRules, ...at(ofRules.length > 0 ? 'other requests' : 'every request', policy)];
}

function reportOn(policy: Policy): PolicyReport {
  const settings = classSettingsOf(policy);
  const [shares, crowded] = [sharesOf(policy, settings, 1), sharesOf(policy, settings, CROWD)];
  const classes = [...settings].map(([name, own]): [string, ClassReport] => [
    name,
    {
      weight: own.weight,
      weightPer: own.weightPer,
      priority: own.priority,
      reserve: own.reserve,
      share: shares.get(name) ?? 0,
      crowdedShare: crowded.get(name) ?? 0,
      caps: capsOf(own),
      queue: queueReportOf(own),
    },
  ]);

  const at = (where: string, limits: readonly Limit[]): PolicyReport['limits'] =>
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
  const groups = [
    ...(policy.client.group.length > 0 ? [{ where: 'client.group', levels: policy.client.group }] : []),
    ...policy.rules.flatMap(({ group }, index) =>
      group ? [{ where: `rules[${index}]`, levels: group }] : [],
    ),
  ];
  const { priorityFloor, challenge } = policy;
  return {
    classes: Object.fromEntries(classes),
    priorityFloor,
    regularAfterMs: usesStanding(policy) ? policy.client.newFor : null,
    challenge: challenge
      ? { afterMs: challenge.after, ttlMs: challenge.ttl, secrets: challenge.secret?.length ?? 0 }
      : null,
    jwt: jwtReportOf(policy),
    denials: denialsOf(policy),
    groups,
    limits,
    metering: meteringOf(policy),
    ...serversReportOf(policy),
    upstreamHost: policy.upstreamHost,
    maxConnections: policy.maxConnections ?? null,
    warnings: warningsOf(policy),
  };
}

/** Lays out the first of many items, and counts the rest. */
function firstOf<T>(items: T[], format: (shown: T[]) => string): string {
  const rest = items.length - MOST_SHOWN;
  return format(items.slice(0, MOST_SHOWN)) + (rest > 0 ? `\n... and ${rest} more; --json lists all` : '');
}

function formatClasses(policy: Policy, classes: PolicyReport['classes'], paint: Paint): string {
  const all = Object.entries(classes).map(([name, own]) => ({ name, ...own }));
  const unit = givesGroups(policy) ? 'group' : 'client';
  const possible: (Column & { cell(own: (typeof all)[number]): string; hidden?: boolean })[] = [
    { title: 'Class', align: 'left', cell: ({ name }) => name },
    { title: 'Priority', cell: ({ priority }) => `${priority}`, hidden: !hasPriorities(policy) },
    { title: 'Weight', cell: ({ weight }) => `${weight}` },
    { title: 'Per', align: 'left', cell: ({ weightPer }) => (weightPer === 'client' ? unit : weightPer) },
    { title: `1 ${unit} each`, group: SHARE, cell: ({ share }) => formatPercent(share) },
    {
      title: `${CROWD} ${unit}s each`,
      group: SHARE,
      cell: ({ crowdedShare }) => formatPercent(crowdedShare),
    },
    { title: 'Reserved slots', cell: ({ reserve }) => (reserve > 0 ? `${reserve}` : '') },
    { title: 'At most', align: 'left', cell: ({ caps }) => caps.join(', ') },
  ];
  const columns = possible.filter(({ cell, hidden }) => !hidden && all.some(cell));
  const rows = all.map((own) => columns.map(({ cell }) => cell(own)));
  return firstOf(rows, (shown) => formatTable(columns, shown, paint));
}

/** A class has a line of its own only if its queue differs from that of `default`. */
function formatQueues(classes: PolicyReport['classes']): string {
  const usual = queueWords((classes.default as ClassReport).queue);
  const others = Object.entries(classes)
    .filter(([, { queue }]) => queueWords(queue) !== usual)
    .map(([name, { queue }]) => printable(`  class ${name}: ${queueWords(queue)}`));
  const lines = [...others, `  ${others.length > 0 ? 'other classes' : 'every class'}: ${usual}`];
  return `Queues (queue.depth, maxWait and target):\n${firstOf(lines, (shown) => shown.join('\n'))}`;
}

function priorityWords({ priorityFloor }: Policy): string {
  const floor =
    priorityFloor > 0
      ? `While lower ones wait, they keep ${formatPercent(priorityFloor)} of the service (priorityFloor).`
      : 'With priorityFloor: 0, lower ones get only what it leaves, which may be nothing.';
  return `The highest priority that has work goes first, and weights apply within a priority.\n${floor}`;
}

function challengeWords({ afterMs, ttlMs, secrets }: NonNullable<PolicyReport['challenge']>): string {
  const signing =
    secrets === 0
      ? 'challenge.secret is not set, so passes are good only in one process, and only until it restarts.'
      : `Passes are signed with ${secrets > 1 ? `the first of the ${secrets} in ` : ''}challenge.secret.`;
  return [
    `A browser that is not regular is challenged ${whenChallenged(afterMs)}.`,
    `Its pass makes it regular for ${formatDuration(ttlMs)}. All who show one pass are one group, under the network that earned it.`,
    signing,
  ].join('\n');
}

function formatGroups(groups: PolicyReport['groups']): string {
  const lines = groups.map(({ where, levels }) =>
    printable(`  ${where}: ${levels.length > 0 ? [...levels, 'client'].join(' > ') : 'no group'}`),
  );
  return `A class's share is split equally among groups, level by level:\n${firstOf(lines, (shown) => shown.join('\n'))}`;
}

function formatMetering(metering: PolicyReport['metering']): string {
  const lines = metering.map((one) =>
    printable(`  ${one.where}: ${meteringWords(one).join('; ') || 'as the rules give it'}`),
  );
  return `What a request costs:\n${firstOf(lines, (shown) => shown.join('\n'))}`;
}

/** One plain server needs no words. */
function formatServers(policy: Policy, { servers, serverSlots, health }: ServersReport): string {
  if (servers.length < 2 && serverSlots === null) return health ? healthWords(health) : '';
  const list = firstOf(servers, (shown) => shown.map(serverWords).join('\n'));
  return [totalWords(policy, serverSlots), list, healthWords(health)].join('\n');
}

function formatReport(
  policy: Policy,
  {
    classes,
    regularAfterMs,
    challenge,
    jwt,
    denials,
    groups,
    limits,
    metering,
    maxConnections,
    warnings,
    ...rest
  }: PolicyReport,
  paint: Paint,
): string {
  const limitLines = limits.map(({ where, name, description }) =>
    printable(`  ${where}: "${name}" ${description}`),
  );
  const paragraphs = [
    formatClasses(policy, classes, paint),
    isBounded(policy)
      ? `Shares are of ${policy.fairness === 'time' ? "the backend's time" : 'the cost served'}. What a class does not use goes to the others.`
      : 'These shares apply only once there is a top-level capacity to share.',
    formatQueues(classes),
    formatServers(policy, rest),
    hasPriorities(policy) && priorityWords(policy),
    regularAfterMs !== null &&
      `A client that was served well is regular after ${formatDuration(regularAfterMs)} without an overload (client.newFor).`,
    challenge && challengeWords(challenge),
    jwt && jwtWords(jwt),
    denials.length > 0 &&
      `Denied at once:\n${firstOf(denials, (shown) => shown.map(denialWords).join('\n'))}`,
    givesGroups(policy) && formatGroups(groups),
    metering.length > 0 && formatMetering(metering),
    limits.length > 0
      ? `Limits, for each client${limits.some(({ per }) => per === 'group') ? ' or group' : ''}:\n${firstOf(limitLines, (shown) => shown.join('\n'))}`
      : 'No limits are set.',
    maxConnections !== null &&
      `The gateway keeps at most ${maxConnections} connections open, at the largest holder's expense (maxConnections).`,
    policy.upstreamHost === 'upstream' &&
      "The upstream is sent its own name as Host, not the client's (upstreamHost).",
    policy.dryRun &&
      `dryRun is on: nothing waits and nothing is refused${denials.some(({ status }) => status) ? ', except by deny' : ''}.`,
    formatProblems(warnings)
      .map((line) => `${paint('yellow', 'warning:')} ${line}`)
      .join('\n'),
  ];
  return paragraphs.filter(Boolean).join('\n\n');
}

function check({ config, json }: { config?: string; json?: true }): void {
  const policy = withServersCap(chosenPolicy(config));
  // Reads the address files, and throws for a bad one.
  new Rules(policy).close();
  checkKeys(policy);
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
