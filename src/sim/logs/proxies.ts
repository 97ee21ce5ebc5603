import { SECOND } from '../../policy/units.js';
import { sumOf } from '../../util/sum.js';
import { type Entry, isSkip, type Skip, unreadable } from './entry.js';
import { literal, measured, NOT_HTTP, present, QUOTED, unescaped } from './fields.js';
import { entryOf, type Timing, type Variables } from './nginx.js';
import { datedStamp, type Stamp } from './stamps.js';

/**
 * A proxy's log, as format strings. A variable has nginx's name where nginx has one, `$_` is a field that is not read,
 * and what stands in parentheses may be missing.
 */
interface ProxyFormat {
  /** What shows that a line is of this format. Anything may come before it, such as syslog's prefix. */
  opening: string;
  rest: string;
  /** What a variable looks like, if it is more particular than a word, or text between quotes. */
  shapes: Record<string, string>;
  /** Whether a backslash starts an escape. */
  isEscaped?: true;
  /** The cause to give if the rest does not fit. */
  misfit(opening: Variables): string;
  timing(stamp: Stamp, variables: Variables): Timing | Skip;
}

const cutShort = (log: string): string => `the line is cut short, or its fields are not those of ${log}`;

/** `option httplog` or `option httpslog`, which stamp the start of a request. */
const HAPROXY: ProxyFormat = {
  opening: '$remote_addr:$port [$time] $_ $_ $timers ',
  // The request lacks its closing quote if it was too long.
  rest: '$status (+)$bytes_sent $captures"$request',
  shapes: {
    port: String.raw`\d+`,
    time: String.raw`[^\][]+`,
    timers: String.raw`[-+\d]+(?:/[-+\d]+)+`,
    status: String.raw`-1|\d+`,
    bytes_sent: String.raw`\d+`,
    captures: '[^"]*',
  },
  misfit: (opening) =>
    opening.get('timers')?.split('/').length === 3
      ? "it is of HAProxy's TCP log, which has no requests; use option httplog"
      : cutShort("HAProxy's HTTP log"),
  timing(stamp, variables) {
    const timers = `${variables.get('timers')}`.split('/').map(Number);
    const [receiving = 0, queued = 0, connecting = 0, responding = 0, tookMs] = timers;
    if (tookMs === undefined) return unreadable(this.misfit(variables));
    // A timer is -1 if its step was never completed.
    const workMs =
      responding >= 0 ? Math.max(responding, tookMs - receiving - queued - connecting) : undefined;
    return { ...stamp, tookMs, workMs, workField: 'the timer Ta, less TR, Tw and Tc' };
  },
};

/** Envoy's default format, and in parentheses what Istio adds. Both stamp the start of a request. */
const ENVOY: ProxyFormat = {
  opening: '[$time] "$request" $status $flags( $_ $_ "$_") $received $bytes_sent $duration $upstream ',
  rest: '"$remote_addr" "$http_user_agent" "$_" "$host" "$_"( $_ $_ $_ $realip_remote_addr)',
  shapes: {
    time: String.raw`\d{4}-[^\][]+`,
    flags: String.raw`[-A-Z][\w,]*`,
    received: String.raw`\d+`,
    // Quotes in it are not escaped.
    http_user_agent: '.*',
  },
  misfit: () => cutShort("Envoy's log"),
  timing(stamp, variables) {
    if (!variables.has('remote_addr') && !variables.has('realip_remote_addr'))
      return unreadable(
        "it has no client address, which Envoy logs only as X-Forwarded-For; set Envoy's use_remote_address",
      );
    const [tookMs, workMs] = [measured(variables.get('duration')), measured(variables.get('upstream'))];
    return { ...stamp, tookMs, workMs, workField: 'x-envoy-upstream-service-time' };
  },
};

/** An AWS Application Load Balancer's, which stamps the end of a request. Logs before 2018 lack its creation. */
const ALB: ProxyFormat = {
  opening: '$type $time $_ $remote_addr:$_ $_ ',
  rest: '$before $work $after $status $_ $_ $bytes_sent "$request" "$http_user_agent"($tls" $priority $created ")',
  shapes: {
    type: 'https?|h2|grpcs?|wss?',
    time: String.raw`\d{4}-\S+`,
    request: QUOTED.slice(1, -1),
    http_user_agent: QUOTED.slice(1, -1),
    tls: '.*?',
    priority: String.raw`-1|-|\d+`,
    created: String.raw`\d{4}-\S+Z`,
  },
  isEscaped: true,
  misfit: () => cutShort("an ALB's log"),
  timing(end, variables) {
    const ms = (name: string): number | undefined => measured(variables.get(name), SECOND);
    const created = datedStamp(variables.get('created') ?? '');
    const time = isSkip(created)
      ? end.time - sumOf(['before', 'work', 'after'], (name) => ms(name) ?? 0)
      : created.time;
    return { ...end, time, tookMs: end.time - time, workMs: ms('work'), workField: 'target_processing_time' };
  },
};

function sourceOf(format: string, shapes: ProxyFormat['shapes']): string {
  return format.replace(/\$(\w+)|[^$]/g, (text, name: string | undefined, at: number) => {
    if (name === undefined) return { '(': '(?:', ')': ')?' }[text] ?? literal(text);
    const shape = shapes[name] ?? (format[at - 1] === '"' ? '[^"]*' : String.raw`\S+`);
    return name === '_' ? shape : `(?<${name}>${shape})`;
  });
}

/** The reader gives undefined for a line without the format's opening. */
function readerOf(format: ProxyFormat): (line: string) => Entry | Skip | undefined {
  const [opening, rest] = [format.opening, format.rest].map((part) => sourceOf(part, format.shapes));
  // A format's first variable starts a word, or a long word would be tried from each of its characters.
  const pattern = new RegExp(
    `${format.opening[0] === '$' ? String.raw`(?<!\S)` : ''}${opening}(?<rest>${rest})?`,
    's',
  );
  return (line) => {
    const groups = pattern.exec(line)?.groups;
    if (groups === undefined) return undefined;
    const variables: Variables = new Map();
    for (const name in groups) {
      const value = (format.isEscaped ? unescaped : present)(groups[name]);
      if (value !== undefined) variables.set(name, value);
    }
    if (!variables.has('rest')) return unreadable(format.misfit(variables));
    const stamp = datedStamp(variables.get('time') ?? '');
    if (isSkip(stamp)) return stamp;
    return variables.has('request') ? entryOf(variables, format.timing(stamp, variables)) : NOT_HTTP;
  };
}

export const parseHaproxy = readerOf(HAPROXY);
export const parseEnvoy = readerOf(ENVOY);
export const parseAlb = readerOf(ALB);
