// A step of the build: writes the JSON Schema for editors, from the schema that checks policies.
import { writeFileSync } from 'node:fs';
import { z } from 'zod';
import { policySchema } from '../policy/schema.js';

const FROM_ENVIRONMENT = { type: 'string', pattern: String.raw`\$\{\w+\}` };

const schema = z.toJSONSchema(policySchema('file').meta({ title: 'fairlane policy' }), {
  target: 'draft-7',
  io: 'input',
  // Single values are checked by functions, and describe themselves in their metadata.
  unrepresentable: 'any',
  override: ({ jsonSchema }) => {
    if (jsonSchema.enum === undefined) return;
    Object.assign(jsonSchema, { anyOf: [{ enum: jsonSchema.enum }, FROM_ENVIRONMENT] });
    delete jsonSchema.enum;
  },
});

writeFileSync(new URL('../policy.schema.json', import.meta.url), `${JSON.stringify(schema, null, 2)}\n`);
