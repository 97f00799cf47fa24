// OpenAPI 3.1, made from the schemas that check requests.
import * as z from "zod";
import { PROBLEMS } from "../core/problem.ts";
import { operations } from "./contract/index.ts";
import { isWrite, type Operation } from "./contract/operation.ts";

type Json = Record<string, unknown>;

const problem = z
  .object({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    code: z.enum(Object.keys(PROBLEMS)),
    detail: z.string(),
    requestId: z.string(),
    errors: z.array(z.object({ pointer: z.string(), detail: z.string() })).optional(),
  })
  .meta({ id: "Problem" });

const WRITE_HEADERS = [
  { name: "If-Match", description: 'The ETag that the ring must still have, or "0" if it must not exist.' },
  { name: "Idempotency-Key", description: "A repeat within 24 hours gets the first answer again." },
].map((header) => ({ ...header, in: "header", schema: { type: "string" } }));

export function openApiDocument(): Json {
  const schemas: Json = {};
  const describe = (schema: z.ZodType, io: "input" | "output" = "input"): Json => {
    // Wrapped, so that a named schema comes out as a reference even at the top.
    const json = JSON.stringify(z.toJSONSchema(z.array(schema), { io, unrepresentable: "any" }));
    const { items, $defs } = JSON.parse(json.replaceAll('"#/$defs/', '"#/components/schemas/'));
    Object.assign(schemas, $defs);
    return items;
  };
  const content = (schema: z.ZodType | string, type = "application/json"): Json =>
    typeof schema === "string" ? { [schema]: {} } : { [type]: { schema: describe(schema) } };

  const paths: Record<string, Json> = {};
  for (const [name, operation] of Object.entries<Operation>(operations)) {
    const [method, path] = name.split(" ") as [string, string];
    const { summary, scope, query, response, statuses = [200], body = operation.rawBody } = operation;
    const parameters = [
      ...[...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
        name,
        in: "path",
        required: true,
        schema: { type: "string" },
      })),
      ...Object.entries(query?.shape ?? {}).map(([name, schema]) => ({
        name,
        in: "query",
        explode: false,
        schema: describe(schema, "output"),
      })),
      ...(isWrite(name, operation) ? WRITE_HEADERS : []),
    ];
    paths[path] = {
      ...paths[path],
      [method.toLowerCase()]: {
        operationId: name.toLowerCase().replace(/\W+(\w)?/g, (_, letter = "") => letter.toUpperCase()),
        summary,
        description: `Needs the scope \`${scope}\`.`,
        parameters,
        requestBody: body && { required: true, content: content(body) },
        responses: {
          ...Object.fromEntries(
            statuses.map((status) => [status, { description: "Success", content: content(response) }]),
          ),
          default: { description: "A refusal", content: content(problem, "application/problem+json") },
        },
      },
    };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Ringway", version: "1", license: { name: "MIT", identifier: "MIT" } },
    security: [{ token: [] }],
    paths,
    components: { schemas, securitySchemes: { token: { type: "http", scheme: "bearer" } } },
    "x-problems": Object.fromEntries(
      Object.entries(PROBLEMS).map(([code, [status, title]]) => [code, { status, title }]),
    ),
  };
}
