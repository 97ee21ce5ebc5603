import type { Match, Rule } from '../policy/schema.js';
import type { AddressFile } from './address-file.js';
import { type Condition, conditionsOf, hasNoDotSegments, plainPathCondition } from './conditions.js';
import { anyClient, type Identity } from './identity.js';
import type { Incoming } from './incoming.js';

/** What is remembered of clients, as far as rules can ask. */
export interface History {
  isNew(key: string): boolean;
  isRegular(key: string): boolean;
}

export type ClientCondition = (request: Incoming, identity: Identity, history: History) => boolean;

/** A rule's `match`, made ready. Some rules decide who the client is, so its conditions are tested in two stages. */
export interface Matcher {
  ofRequest: Condition[];
  ofClient: ClientCondition[];
  /** The further test for an exemption. */
  mayExempt: Condition;
}

/** What all of a policy's matchers share. */
export interface MatchContext {
  open(file: string): AddressFile;
  /** The names that rules give to clients. */
  names: ReadonlySet<string>;
}

export function isRegular({ pass }: Incoming, client: string, history: History): boolean {
  return pass !== undefined || history.isRegular(client);
}

function clientConditionsOf(
  { client, newcomer, regular }: Match,
  { names }: MatchContext,
): ClientCondition[] {
  const conditions: ClientCondition[] = [];
  const isListed = client && anyClient(client, names);
  if (isListed) conditions.push((_, identity) => isListed(identity));
  if (newcomer !== undefined) conditions.push((_, { key }, history) => newcomer === history.isNew(key));
  if (regular !== undefined)
    conditions.push((request, { key }, history) => regular === isRegular(request, key, history));
  return conditions;
}

export function matcherOf({ match, deny }: Rule, context: MatchContext): Matcher {
  const ofRequest = conditionsOf(match, context.open, Boolean(deny));
  const ofClient = clientConditionsOf(match, context);
  for (const excluded of match.not ?? []) {
    const own = conditionsOf(excluded, context.open);
    const later = clientConditionsOf(excluded, context);
    // To escape a denial is an exemption, and so needs a path that no backend can read otherwise.
    if (deny) own.push(plainPathCondition(excluded));
    const holds: Condition = (request) => own.every((condition) => condition(request));
    if (later.length === 0) ofRequest.push((request) => !holds(request));
    else ofClient.push((...facts) => !(holds(facts[0]) && later.every((condition) => condition(...facts))));
  }
  const isPlain = plainPathCondition(match);
  const excludesPaths = match.not?.some(({ path }) => path !== undefined);
  const mayExempt: Condition = excludesPaths
    ? (request) => isPlain(request) && hasNoDotSegments(request)
    : isPlain;
  return { ofRequest, ofClient, mayExempt };
}
