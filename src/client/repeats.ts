import { isRefusal } from './advice.js';
import { isStreamed, type Message } from './message.js';

const IDEMPOTENT = ['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE'];

/** Faults that may pass. A bad certificate, an unknown name or a malformed request would only fail again. */
const PASSING: readonly unknown[] = [
  'EAI_AGAIN',
  'ECONNABORTED',
  'ECONNREFUSED',
  'ECONNRESET',
  'EHOSTUNREACH',
  'ENETDOWN',
  'ENETUNREACH',
  'EPIPE',
  'ETIMEDOUT',
  'UND_ERR_CONNECT_TIMEOUT',
  'UND_ERR_HEADERS_TIMEOUT',
  'UND_ERR_SOCKET',
];

/** Of the refusals, only a 503 leaves open whether the request was acted on. */
export function repeatsAfterResponse(message: Message, response: Response): boolean {
  if (!isRefusal(response) || response.redirected || isStreamed(message)) return false;
  return response.status !== 503 || IDEMPOTENT.includes(message.method);
}

export function repeatsAfterError(message: Message, error: unknown): boolean {
  if (!(error instanceof TypeError) || isStreamed(message)) return false;
  const code = (error.cause as { code?: unknown } | undefined)?.code;
  return PASSING.includes(code) && IDEMPOTENT.includes(message.method);
}
