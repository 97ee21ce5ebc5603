import type { z } from 'zod';
import { findConflicts } from './conflicts.js';
import { PolicyError, problemsOf } from './problems.js';
import { type Policy, policySchema } from './schema.js';
import type { Source } from './values.js';

/** An issue takes a kilobyte or two, so a document with more values than this is not searched for all of them. */
const MOST_SEARCHED = 50_000;

function isHuge(document: unknown): boolean {
  const values = [document];
  for (const value of values) {
    if (typeof value !== 'object' || value === null) continue;
    for (const inner of Object.values(value)) if (values.push(inner) > MOST_SEARCHED) return true;
  }
  return false;
}

/** Parses a document by its schema. In a huge one, each list and section is checked only up to its first mistake. */
export function validate<T>(schema: z.ZodType<T>, document: unknown): z.ZodSafeParseResult<T> {
  // zod has this setting for its own `validate`, which gives no issues.
  const context: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: isHuge(document) };
  return schema.safeParse(document, context);
}

const schemas: Partial<Record<Source, ReturnType<typeof policySchema>>> = {};

/** Checks a policy and fills in its defaults. Throws a PolicyError with everything that is wrong. */
export function parsePolicy(document: unknown, source: Source = 'code'): Policy {
  schemas[source] ??= policySchema(source);
  const result = validate(schemas[source], document);
  const problems = [...problemsOf(result.error?.issues ?? [], document), ...findConflicts(document)];
  if (!result.success || problems.length > 0) throw new PolicyError(problems);
  return result.data;
}
