import { z } from 'zod';
import { choice, list, section, text, type Values } from './values.js';

/** A list of limits, each in full or as just its rate. */
export function limitsSchema(values: Values) {
  const rate = values.rate({ ofLimit: true });
  const fields = section({
    rate,
    burst: values.amount().optional(),
    algorithm: choice('token-bucket', 'sliding-log', 'sliding-counter', 'fixed-window').optional(),
    name: text('a name of up to 100 printable ASCII characters', /^[ -~]{1,100}$/).optional(),
    count: choice('cost', 'requests', 'bytes').optional(),
    per: choice('client', 'group').optional(),
    refund: list(
      values.number('an HTTP status', (n) => Number.isInteger(n) && n >= 100 && n < 600),
    ).optional(),
    status: values.number('429 or 503', (n) => n === 429 || n === 503).optional(),
    message: text('some words').optional(),
    dryRun: values.flag.optional(),
  });
  return list(z.union([rate.transform((only): z.output<typeof fields> => ({ rate: only })), fields])).default(
    [],
  );
}
