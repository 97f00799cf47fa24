import Ajv from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { specJsonSchema } from "../../ring/build/spec/schema.ts";
import { cacheSpec, shard, storeSpec } from "../support/specs.ts";
import { TOKEN } from "../support/stack.ts";
import { useStack } from "./support.ts";

const stack = useStack();
const newAjv = () => new Ajv({ strict: false, validateFormats: false });

/** So that a field which the description leaves out is a failure too. */
function closed(_key, schema) {
  return schema?.type === "object" && schema.properties ? { additionalProperties: false, ...schema } : schema;
}

test("real requests and answers match the description, for every call in it", async () => {
  const document = JSON.parse(await (await fetch(`${stack.adminUrl}/openapi.json`)).text(), closed);
  expect(document.openapi).toBe("3.1.0");
  const ajv = newAjv();
  const errorsIn = (schema, value) =>
    ajv.validate({ ...schema, components: document.components }, value) ? [] : ajv.errors;
  const uncalled = new Set(
    Object.entries(document.paths).flatMap(([path, item]) =>
      Object.keys(item).map((method) => `${method.toUpperCase()} ${path}`),
    ),
  );
  const params = { ring: "r", id: "d", key: "acme" };

  async function call(line, status, body?) {
    const [method, path, query = ""] = line.split(/[ ?]/);
    uncalled.delete(`${method} ${path}`);
    const operation = document.paths[path][method.toLowerCase()];
    if (body && status < 400)
      expect(errorsIn(operation.requestBody.content["application/json"].schema, body), line).toEqual([]);
    const response = await fetch(
      `${stack.adminUrl}${path.replace(/\{(\w+)\}/g, (_, name) => params[name])}?${query}`,
      {
        method,
        headers: { authorization: `Bearer ${TOKEN}` },
        body: JSON.stringify(body),
      },
    );
    const text = await response.text();
    expect(response.status, `${line}: ${text}`).toBe(status);
    const { content } = operation.responses[response.ok ? status : "default"];
    const { schema } = content[response.headers.get("content-type").split(";")[0]];
    if (!schema) return text;
    expect(errorsIn(schema, JSON.parse(text)), line).toEqual([]);
    return JSON.parse(text);
  }

  const ring = "/v1/rings/{ring}";
  await call(`PUT ${ring}`, 400, { mood: "store" });
  await call(
    `PUT ${ring}`,
    201,
    storeSpec("r", "abc", { replicas: 2, shardsReplicate: true, pins: { acme: "a" } }),
  );
  await call(`PUT ${ring}/shards/{id}?reason=growth`, 202, shard("d"));
  await call(`POST ${ring}/pause`, 200);
  for (const path of ["", "/moves", "/status", "/table", "/snapshot", "/versions"])
    await call(`GET ${ring}${path}`, 200);
  await call(`POST ${ring}/resume`, 200);
  await call(`POST ${ring}/commit?fenced=true`, 200);
  await call(`PATCH ${ring}/shards/{id}`, 200, { down: true });
  await call(`POST ${ring}/shards/{id}/demote`, 202);
  await call(`POST ${ring}/abort`, 200);
  await call(`DELETE ${ring}/shards/{id}?dryRun=true`, 200);
  await call(`POST ${ring}/rollback?dryRun=true`, 200, { version: 1 });
  await call(`PUT ${ring}/pins/{key}`, 202, { shard: "b" });
  await call(`GET ${ring}/pins`, 200);
  for (const step of ["pause", "resume", "abort"]) await call(`POST ${ring}/pins/{key}/${step}`, 200);
  await call(`DELETE ${ring}/pins/{key}`, 202);
  await call(`POST ${ring}/pins/{key}/commit?fenced=true`, 200);
  await call(`PATCH ${ring}/pins?dryRun=true`, 200, { pins: { acme: "a", other: null } });
  await call(`POST ${ring}/locate?explain=true`, 200, { keys: ["acme"] });
  await call(`POST ${ring}/load`, 200, {
    keys: [
      ["acme", 90_000],
      ["bolt", 10],
    ],
  });
  await call(`GET ${ring}/status`, 200);
  await call(`POST ${ring}/rebalance?dryRun=true`, 200);
  await call(`POST ${ring}/verify`, 409, {});
  await call("GET /v1/rings", 200);
  await call("GET /v1/metrics", 200);
  await call("POST /v1/restore", 200, await call("GET /v1/backup", 200));
  await call("POST /v1/snapshot/adopt", 409);
  await call("POST /v1/snapshot/overwrite", 200);
  await call(`DELETE ${ring}?force=true`, 200);
  params.id = (await call("POST /v1/tokens", 201, { name: "ci", scope: "read" })).id;
  await call("GET /v1/tokens", 200);
  await call("DELETE /v1/tokens/{id}", 200);
  expect([...uncalled]).toEqual([]);
});

test("the schema for editors takes a spec, and refuses a wrong field or type", () => {
  const { $schema: _, ...schema } = specJsonSchema();
  const isValid = newAjv().compile(schema);
  expect(isValid(cacheSpec("r", "ab", { pins: { k: "a" }, retry: { on: [503] } }))).toBe(true);
  for (const fields of [{ replica: 2 }, { shards: [{ id: "a" }] }, { pins: { k: 1 } }, { routes: [1] }]) {
    expect(isValid(cacheSpec("r", "ab", fields)), JSON.stringify(fields)).toBe(false);
  }
});
