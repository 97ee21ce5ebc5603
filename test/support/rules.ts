import { onTestFinished } from 'vitest';
import { canonicalAddress } from '../../src/http/address.js';
import { Incoming } from '../../src/http/incoming.js';
import { Rules } from '../../src/http/rules.js';
import { parsePolicy } from '../../src/policy/parse.js';

/** Returns a function that gives the policy's verdict on a request. */
export function judgeBy(policy, onProblem?) {
  const rules = new Rules(parsePolicy(policy), onProblem);
  onTestFinished(() => rules.close());
  return ({
    method = 'GET',
    url = '/',
    headers = {},
    peer = '198.51.100.7',
    isNew = false,
    isRegular = false,
    name = undefined,
  } = {}) =>
    rules.apply(
      new Incoming(method, url, headers, canonicalAddress(peer)),
      { isNew: () => isNew, isRegular: () => isRegular },
      name,
    );
}
