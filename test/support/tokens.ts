import http from 'node:http';
import { SignJWT } from 'jose';
import { listen } from './http.js';
import { keyPair } from './key-pair.js';

const TYPES = {
  RS256: ['rsa', { modulusLength: 2048 }],
  ES256: ['ec', { namedCurve: 'P-256' }],
  EdDSA: ['ed25519'],
};

export const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;
export const bearer = (token) => ({ authorization: `Bearer ${token}` });

/** A key pair that signs tokens, which last an hour unless their claims say otherwise. */
export function signingKey(alg = 'ES256', kid = undefined) {
  const { publicKey, privateKey } = keyPair(...TYPES[alg]);
  return {
    privateKey,
    pem: publicKey.export({ type: 'spki', format: 'pem' }),
    jwk: { ...publicKey.export({ format: 'jwk' }), kid },
    sign: (claims, header = {}) =>
      new SignJWT({ exp: inSeconds(3600), ...claims })
        .setProtectedHeader({ alg, kid, ...header })
        .sign(privateKey),
  };
}

export const signWithSecret = (secret, claims) =>
  new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(secret));

/** Serves the public halves of `keys`, or fails with `status`. Both can be changed. */
export async function jwksServer(...keys) {
  const server = { keys, status: 200, fetches: 0, url: '' };
  server.url = await listen(
    http.createServer((_request, response) => {
      server.fetches++;
      response.writeHead(server.status).end(JSON.stringify({ keys: server.keys.map(({ jwk }) => jwk) }));
    }),
  );
  return server;
}
