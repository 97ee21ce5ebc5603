type Body = string | Blob | FormData | ReadableStream | null;

/** A request as plain values, taken when the call is made, from which each attempt is sent afresh. */
export interface Message {
  url: URL;
  method: string;
  headers: Headers;
  body: Body;
  /** The rest of what `fetch` takes, such as `redirect` and undici's `dispatcher`. */
  init: RequestInit;
}

const SETTINGS = [
  'cache',
  'credentials',
  'integrity',
  'keepalive',
  'mode',
  'redirect',
  'referrer',
  'referrerPolicy',
] as const;

export const isStreamed = ({ body }: Message): boolean => body instanceof ReadableStream;

/** Inherited keys too, since a Request may serve as an `init`. */
export function plainInit(init: RequestInit | undefined): RequestInit {
  const plain: Record<string, unknown> = {};
  for (const key in init) plain[key] = init[key as keyof RequestInit];
  return plain;
}

/**
 * A Request does not say whether its body was given as a stream, but the Fetch standard refuses just those in
 * `no-cors` mode, and leaves them unread. Any other body is already in memory or in a file.
 */
function bodyOf(request: Request): Body | Promise<Blob> {
  if (request.body === null) return null;
  try {
    return new Request(request, { method: 'POST', mode: 'no-cors', cache: 'default' } as RequestInit).blob();
  } catch {
    return request.body;
  }
}

/** A copy that later changes by the caller do not reach, if one can be had without reading the body. */
function copyOf(body: RequestInit['body']): Body | undefined {
  if (typeof body === 'string' || body instanceof Blob) return body;
  if (body instanceof URLSearchParams) return body.toString();
  if (body instanceof ArrayBuffer) return new Blob([body]);
  if (ArrayBuffer.isView(body)) return new Blob([body as Uint8Array<ArrayBuffer>]);
  if (!(body instanceof FormData)) return undefined;
  const form = new FormData();
  for (const [name, value] of body) form.append(name, value);
  return form;
}

/** Throws what `fetch` would for bad arguments. It is a promise only if a Request's body has to be read. */
export function messageOf(input: string | URL | Request, init: RequestInit): Message | Promise<Message> {
  const original = input instanceof Request ? input : undefined;
  const request = new Request(input, {
    ...(original && { referrer: original.referrer, referrerPolicy: original.referrerPolicy }),
    ...init,
    signal: null,
  } as RequestInit);
  const body = copyOf(init.body) ?? bodyOf(request);
  const message = {
    url: new URL(request.url),
    method: request.method,
    // Each sending of a form has its own boundary, so the Content-Type is left to `fetch`.
    headers: new Headers(body instanceof FormData ? (init.headers ?? original?.headers) : request.headers),
    init: { ...init, ...Object.fromEntries(SETTINGS.map((name) => [name, request[name]])) },
  };
  return body instanceof Promise ? body.then((blob) => ({ ...message, body: blob })) : { ...message, body };
}

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 20;
const BODY_FIELDS = [
  'content-encoding',
  'content-language',
  'content-length',
  'content-location',
  'content-type',
];
const ORIGIN_FIELDS = ['authorization', 'cookie', 'host', 'proxy-authorization'];

const failure = (why: string): TypeError => new TypeError('fetch failed', { cause: new Error(why) });

export const isHttp = ({ protocol }: URL): boolean => protocol === 'http:' || protocol === 'https:';

/**
 * Redirects are followed here, so that each hop waits for its own host and a refusal repeats only the last hop.
 * With `integrity` they are left to `fetch`, which would otherwise check the redirect's body.
 */
export const followsHere = ({ init }: Message): boolean => init.redirect === 'follow' && !init.integrity;

export function isRedirect({ status, headers }: Response): boolean {
  return REDIRECTS.includes(status) && headers.has('location');
}

/** The request that a redirect asks for, by the Fetch standard's rules. */
export function nextHop(message: Message, { status, headers: fields }: Response, hops: number): Message {
  // Header values come a byte to a character, and servers write Location in UTF-8.
  const location = Buffer.from(fields.get('location') ?? '', 'latin1').toString();
  if (!URL.canParse(location, message.url.href)) throw failure('the redirect has an invalid Location');
  const url = new URL(location, message.url);
  if (!isHttp(url)) throw failure('the redirect is not to an http or https URL');
  if (url.username || url.password) throw failure('the redirect is to a URL with credentials');
  if (hops >= MOST_REDIRECTS) throw failure('redirect count exceeded');
  if (status !== 303 && isStreamed(message)) throw failure('a streamed body cannot follow a redirect');

  const headers = new Headers(message.headers);
  if (url.origin !== message.url.origin) {
    if (message.init.mode === 'same-origin') throw failure('the redirect is to another origin');
    for (const name of ORIGIN_FIELDS) headers.delete(name);
  }
  const becomesGet = status === 303 ? message.method !== 'HEAD' : status < 303 && message.method === 'POST';
  if (!becomesGet) return { ...message, url, headers };
  for (const name of BODY_FIELDS) headers.delete(name);
  return { ...message, url, headers, method: 'GET', body: null };
}

export function markRedirected(response: Response): Response {
  const clone = response.clone.bind(response);
  return Object.defineProperties(response, {
    redirected: { value: true },
    clone: { value: () => markRedirected(clone()) },
  });
}
