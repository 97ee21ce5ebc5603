import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';

/** A new pair, by way of PEM: Node 20 can deadlock when a key object that it has just generated is exported as a JWK. */
export function keyPair(
  type: 'rsa' | 'ec' | 'ed25519',
  options: { modulusLength?: number; namedCurve?: string } = {},
): { publicKey: KeyObject; privateKey: KeyObject } {
  // Node's types have an overload for each type of key, and none for a choice of them.
  const pem = generateKeyPairSync(type as 'ed25519', {
    ...options,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  return { publicKey: createPublicKey(pem.publicKey), privateKey: createPrivateKey(pem.privateKey) };
}
