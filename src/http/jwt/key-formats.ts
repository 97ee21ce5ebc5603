import { createPublicKey, type JsonWebKey, type KeyObject } from 'node:crypto';
import { createLocalJWKSet, type JSONWebKeySet, type JWTVerifyGetKey, type KeyInput } from 'jose';

/** A key, or a set that picks one by a token's header. */
export type Key = KeyInput | JWTVerifyGetKey;

/** A key set that is well formed, but has no key to verify with: its issuer has withdrawn them all. */
export class NoKeysError extends Error {}

const PEM_BLOCK = /-----BEGIN ([A-Z ]+)-----(.*?)-----END \1-----/gs;
const LEAST_RSA_BITS = 2048;
const CURVES = ['prime256v1', 'secp384r1', 'secp521r1'];
const USABLE = `RSA of at least ${LEAST_RSA_BITS} bits, P-256, P-384, P-521 or Ed25519`;

function canVerify({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): boolean {
  if (type === 'rsa') return (details?.modulusLength ?? 0) >= LEAST_RSA_BITS;
  return type === 'ed25519' || CURVES.includes(details?.namedCurve ?? '');
}

/** On its way through YAML or the environment, a key's line breaks often become spaces or `\n`. */
function keyOfBlock(kind: string, body: string): KeyObject {
  try {
    return createPublicKey(
      `-----BEGIN ${kind}-----\n${body.replace(/\s|\\[nr]/g, '')}\n-----END ${kind}-----`,
    );
  } catch {
    throw new Error('a key in it is damaged, or is no public key or certificate');
  }
}

function isSigningKey(jwk: JsonWebKey): boolean {
  try {
    return jwk.use !== 'enc' && canVerify(createPublicKey({ key: jwk, format: 'jwk' }));
  } catch {
    return false;
  }
}

/** Reads one or more public keys or certificates. Throws an Error that says what is wrong. */
export function keysOfPem(text: string): Key[] {
  const blocks = [...text.matchAll(PEM_BLOCK)];
  if (blocks.length === 0)
    throw new Error(
      'there is no PEM key in it, from -----BEGIN to -----END; a key set in JSON belongs under jwt.jwks',
    );
  return blocks.map(([, kind = '', body = '']) => {
    if (kind.includes('PRIVATE'))
      throw new Error('this is a private key; give the public one, which `openssl pkey -pubout` writes');
    const key = keyOfBlock(kind, body);
    if (!canVerify(key)) throw new Error(`a key in it cannot verify tokens; expected ${USABLE}`);
    return key;
  });
}

/** Reads a JSON Web Key Set. Throws an Error that says what is wrong. */
export function keysOfJwks(text: string): Key[] {
  let set: (JSONWebKeySet & { jwks_uri?: unknown }) | null;
  try {
    set = JSON.parse(text);
  } catch {
    throw new Error(
      text.includes('-----BEGIN')
        ? 'it is not JSON; a PEM key belongs under jwt.key'
        : 'it is not valid JSON',
    );
  }
  if (set?.jwks_uri !== undefined) throw new Error("it is an OpenID configuration; give its jwks_uri's URL");
  if (!Array.isArray(set?.keys)) throw new Error('it has no keys; expected { "keys": [...] }');
  if (set.keys.length === 0) throw new NoKeysError('it has no keys');
  if (set.keys.some((jwk) => jwk?.d !== undefined))
    throw new Error('it holds a private key; give the public ones');
  // An issuer's set may also have keys for other uses, and of kinds that are not known here.
  if (!(set.keys as JsonWebKey[]).some(isSigningKey))
    throw new NoKeysError(
      `none of its keys can verify tokens; expected a public key for signatures: ${USABLE}`,
    );
  return [createLocalJWKSet(set)];
}
