import { type JsonSchema, toJsonSchema } from "@valibot/to-json-schema";
import { configSchema } from "../../project/config/schema.ts";
import { printJson } from "../terminal.ts";

export function run(): void {
  printJson(configJsonSchema());
}

export function configJsonSchema(): JsonSchema {
  // JSON Schema cannot express a check that is a function, such as the one for a length of time.
  const schema = toJsonSchema(configSchema, { ignoreActions: ["check"] });
  return { $schema: schema.$schema, title: "decree's config.yml", ...allowEmpty(schema) };
}

/** A key with no value means the default, so an editor must not mark it. */
function allowEmpty(schema: JsonSchema): JsonSchema {
  const { type, anyOf, properties, additionalProperties: entry } = schema;
  if (anyOf) return { ...schema, anyOf: anyOf.map((each) => allowEmpty(each as JsonSchema)) };
  const settings = Object.entries(properties ?? {}).map(([key, each]) => [key, allowEmpty(each as JsonSchema)]);
  return {
    ...schema,
    type: [type, "null"].flat() as JsonSchema["type"],
    enum: schema.enum && [...schema.enum, null],
    properties: properties && Object.fromEntries(settings),
    additionalProperties: typeof entry === "object" ? allowEmpty(entry) : entry,
  };
}
