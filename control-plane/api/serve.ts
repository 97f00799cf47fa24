// What every call under /v1 goes through before its handler.
import { concatBytes } from "@noble/hashes/utils";
import { fields, NAME_RULE, name as nameSchema, parseFields } from "../../ring/build/spec/fields.ts";
import { SpecError } from "../../ring/build/spec-error.ts";
import { ADMIN_BODY_BYTES_MAX } from "../../ring/limits.ts";
import type { Core } from "../core/index.ts";
import type { Plane } from "../core/plane.ts";
import { messageOf, Problem } from "../core/problem.ts";
import { authorise } from "./access/permissions.ts";
import { authenticate } from "./access/tokens.ts";
import type { Call, Handlers, Reply } from "./call.ts";
import { type CallName, operations } from "./contract/index.ts";
import { isWrite, type Operation } from "./contract/operation.ts";
import { beginAttempt, type RunningAttempts } from "./idempotency.ts";
import { chunksOf, jsonResponse } from "./messages.ts";

const NO_QUERY = fields({});

export interface Api {
  readonly core: Core;
  readonly handlers: Handlers<CallName>;
  readonly runningAttempts: RunningAttempts;
}

export async function serve(
  { core, handlers, runningAttempts }: Api,
  name: CallName,
  request: Request,
  params: Record<string, string>,
): Promise<Response> {
  const operation: Operation = operations[name];
  const { plane, publisher } = core;
  const { ring } = params;
  const caller = await authenticate(plane, request);
  authorise(caller, operation, ring);
  if (ring !== undefined && !nameSchema.safeParse(ring).success)
    throw new Problem("invalid_request", `For a ring's name, ${NAME_RULE}.`);
  const query = parseQuery(operation, request);
  const text = operation.rawBody ? "" : await readText(request);

  const writes = isWrite(name, operation);
  await publisher.lookAtKv(writes);
  const attempt =
    writes && !query.dryRun ? await beginAttempt(plane, runningAttempts, caller, request, text) : undefined;

  const checkPreconditions = (): void => {
    if (!writes) return;
    if (!operation.recovers) publisher.refuseIfForeign();
    if (ring !== undefined) checkVersion(plane, ring, request);
  };
  const commit = (write: () => Reply): Response =>
    plane.transaction(() => {
      checkPreconditions();
      const { status = 200, body, replay } = write();
      const json = JSON.stringify(body);
      const version = ring === undefined ? undefined : (body as { version?: number }).version;
      attempt?.remember({ status, version, json: replay ? JSON.stringify(replay) : json });
      return jsonResponse(json, status, version);
    });

  try {
    // Before `If-Match`, or the repeat of a call that succeeded would be told that it is stale.
    if (attempt?.replay) return attempt.replay;
    checkPreconditions();
    const body = operation.body && parseFields(operation.body, parseJson(text));
    const handler = handlers[name] as (call: Record<keyof Call, unknown>) => unknown;
    const answer = await handler({ ...core, caller, request, params, query, body, commit });
    return answer instanceof Response ? answer : commit(() => ({ body: answer }));
  } finally {
    attempt?.end();
  }
}

/** Unknown parameters are refused: a misspelt `dryRun` must not make the real change. */
function parseQuery(operation: Operation, request: Request): { dryRun?: unknown } {
  const { searchParams } = new URL(request.url);
  // Joined, a list that is given twice adds up, and a flag that is given twice is refused.
  const given = Array.from(searchParams.keys(), (name) => [name, searchParams.getAll(name).join()]);
  try {
    return parseFields(operation.query ?? NO_QUERY, Object.fromEntries(given));
  } catch (error) {
    if (!(error instanceof SpecError)) throw error;
    throw new Problem(
      "invalid_request",
      error.errors.map(({ pointer, detail }) => `?${pointer.slice(1)}: ${detail}`).join("; "),
    );
  }
}

async function readText(request: Request): Promise<string> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of chunksOf(request, ADMIN_BODY_BYTES_MAX)) chunks.push(chunk);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(concatBytes(...chunks));
  } catch {
    throw new Problem("invalid_json", "The body is not UTF-8.");
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Problem("invalid_json", text === "" ? "This call needs a JSON body." : messageOf(error));
  }
}

/** The versions that a handoff's batches make follow from the last one in history, so they make no caller stale. */
function checkVersion(plane: Plane, ring: string, request: Request): void {
  const header = request.headers.get("if-match");
  if (header === null) return;
  const record = plane.rings.record(ring);
  const [least, current] = record?.live ? [record.history.at(-1)!.version, record.version] : [0, 0];
  const matches = (tag: string): boolean => {
    // Cloudflare weakens the ETag of an answer that it compresses.
    const version = Number(/^(?:W\/)?"?(\d+)"?$/.exec(tag)?.[1]);
    return tag === "*" ? current > 0 : version >= least && version <= current;
  };
  if (header.split(",").some((tag) => matches(tag.trim()))) return;
  const state = current > 0 ? `is at version ${current}` : "does not exist";
  throw new Problem(
    "stale_version",
    `Ring "${ring}" ${state}, so nothing was changed. Read it again and make a new plan.`,
  );
}
