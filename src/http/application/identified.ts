import { badArgument, checkAmount } from '../../core/api/arguments.js';

/** What an application knows of a request. The policy decides whatever is left out. */
export interface Identified {
  /** A name that is safe to log, such as an account's id. */
  client?: string | number | null | undefined;
  class?: string | null | undefined;
  cost?: number | null | undefined;
}

type Maybe<T> = T | null | undefined;

export type Identify<Request> = (request: Request) => Maybe<Identified> | PromiseLike<Maybe<Identified>>;

const NOBODY: Identified = {};

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Maybe<PromiseLike<unknown>>)?.then === 'function';
}

export function checkIdentify(identify: unknown): void {
  if (identify !== undefined && typeof identify !== 'function') {
    throw badArgument('identify', 'a function of the request', identify);
  }
}

function checkIdentified(given: Maybe<Identified>): Identified {
  if (given === undefined || given === null) return NOBODY;
  if (typeof given !== 'object') throw badArgument("identify's result", '{ client, class, cost }', given);
  const { client, class: name, cost } = given;
  if (typeof (client ?? '') !== 'string' && !Number.isFinite(client)) {
    throw badArgument("identify's client", 'a string or a number', client);
  }
  if (typeof (name ?? '') !== 'string') throw badArgument("identify's class", 'a string', name);
  checkAmount("identify's cost", cost ?? 1);
  return given;
}

/** Frameworks take a falsy error for none, and would run the handler unscheduled. */
const asError = (error: unknown): Error => (error as Error) || new Error('identify failed');

/** Asks the application who a request is from, without waiting unless it returns a promise. */
export function whenIdentified<Request>(
  identify: Identify<Request> | undefined,
  request: Request,
  then: (identified: Identified) => void,
  fail: (error: Error) => void,
): void {
  let identified: Identified;
  try {
    const result = identify?.(request);
    if (isThenable(result)) {
      Promise.resolve(result)
        .then(checkIdentified)
        .then(then, (error) => fail(asError(error)));
      return;
    }
    identified = checkIdentified(result);
  } catch (error) {
    fail(asError(error));
    return;
  }
  then(identified);
}
