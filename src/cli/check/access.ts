import { Keys } from '../../http/jwt/keys.js';
import { type JwtPolicy, jwksUrlOf, keyFileSetting } from '../../policy/access-schema.js';
import { printable } from '../../policy/problems.js';
import type { Policy } from '../../policy/schema.js';
import { conditionWords } from '../output/match-words.js';

// What `check` says of who is let in.

export interface JwtReport {
  from: string;
  /** Where the keys are, and never what they are. */
  keys: string;
  issuer: string[] | null;
  audience: string[] | null;
}

export interface DenialReport {
  where: string;
  /** The names of the rule's conditions. */
  on: string;
  /** Null for `deny: false`. */
  status: number | null;
}

/** Throws a PolicyError for a bad key or key file. A URL is not fetched. */
export function checkKeys({ jwt }: Policy): void {
  if (jwt && !jwksUrlOf(jwt)) new Keys(jwt, { onChange: () => {}, onProblem: () => {} }).close();
}

function keyWords(jwt: JwtPolicy): string {
  const { secret } = jwt;
  if (secret) return secret.length > 1 ? `one of the ${secret.length} in jwt.secret` : 'jwt.secret';
  const url = jwksUrlOf(jwt);
  // A query may hold a credential.
  if (url) return `the keys at ${url.origin}${url.pathname}`;
  const setting = keyFileSetting(jwt);
  return setting ? `the keys in ${jwt[setting]}` : 'jwt.key';
}

export function jwtReportOf({ jwt }: Policy): JwtReport | null {
  if (jwt === undefined) return null;
  return { from: jwt.from, keys: keyWords(jwt), issuer: jwt.issuer ?? null, audience: jwt.audience ?? null };
}

export function jwtWords({ from, keys, issuer, audience }: JwtReport): string {
  return [
    `Tokens in ${from} are verified with ${keys}.`,
    `  issuer: ${issuer?.join(' or ') ?? 'any'}`,
    `  audience: ${audience?.join(' or ') ?? 'any'}`,
  ]
    .map(printable)
    .join('\n');
}

export function denialsOf({ rules }: Policy): DenialReport[] {
  return rules.flatMap(({ match, deny }, index) =>
    deny === undefined
      ? []
      : [{ where: `rules[${index}]`, on: conditionWords(match), status: deny ? deny.status : null }],
  );
}

export function denialWords({ where, on, status }: DenialReport): string {
  return `  ${where}: ${status ?? 'let past later denials'}, ${on ? `by ${on}` : 'for everything'}`;
}
