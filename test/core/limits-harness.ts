import { setup } from './harness.js';

export const WINDOWS = ['sliding-log', 'sliding-counter', 'fixed-window'];
export const ALGORITHMS = ['token-bucket', ...WINDOWS];

/** An engine in virtual time, driven without promises. */
export function setupLimits(policy) {
  const { clock, scheduler } = setup(policy);
  const { engine } = scheduler;

  /** A request that stays open. */
  const submit = ({ client = 'a', class: name = 'default', cost = 1, limits = undefined } = {}) =>
    engine.submit(client, engine.classes.current.get(name), cost, [], { limits });

  /** A request that ends at once, with this settlement. */
  function request(options = {}, settlement = undefined) {
    const ticket = submit(options);
    engine.end(ticket, settlement);
    return ticket;
  }

  /** How many of `count` requests in a row pass. */
  const passes = (count, options = {}) =>
    Array.from({ length: count }, () => request(options)).filter(({ refusal }) => !refusal).length;

  const remaining = (ticket) => engine.limitsOf(ticket).map((limit) => limit.remaining);

  return { clock, scheduler, engine, submit, request, passes, remaining };
}
