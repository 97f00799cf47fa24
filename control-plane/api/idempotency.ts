// Answers kept for `Idempotency-Key`: for a day, or until they take too much room.
import { sha256Hex } from "../../ring/digest.ts";
import type { Plane } from "../core/plane.ts";
import { Problem } from "../core/problem.ts";
import type { Token } from "./contract/admin.ts";
import { jsonResponse } from "./messages.ts";

const KEPT_MS = 24 * 3_600_000;
const KEPT_BYTES_MAX = 256 * 2 ** 20;
const RUNNING_MS_MAX = 15 * 60_000;
const QUEUE = "replay-queue/";
const TOTAL_KEY = "replay-bytes";

interface Answer {
  readonly status: number;
  readonly version: number | undefined;
  readonly json: string;
}

interface Queued {
  readonly key: string;
  readonly at: number;
  readonly bytes: number;
}

export interface Attempt {
  /** The first attempt's answer, if this is a repeat. */
  readonly replay?: Response;
  remember(answer: Answer): void;
  end(): void;
}

/** When each attempt that is still running began, by its key. */
export type RunningAttempts = Map<string, number>;

/** Only a success is kept: a refusal changed nothing, so the call may be tried again under its key. */
export async function beginAttempt(
  plane: Plane,
  started: RunningAttempts,
  caller: Token,
  request: Request,
  body: string,
): Promise<Attempt | undefined> {
  const header = request.headers.get("idempotency-key");
  if (!header) return undefined;
  const { pathname, search } = new URL(request.url);
  const key = `replay/${await sha256Hex(`${caller.id} ${header}`)}`;
  const fingerprint = await sha256Hex(
    `${request.method} ${pathname}${search} ${body || request.headers.get("content-length") || 0}`,
  );

  forgetOld(plane);
  const first = plane.blobs.getJson<Answer & { fingerprint: string }>(key);
  if (first && first.fingerprint !== fingerprint) {
    throw new Problem(
      "idempotency_mismatch",
      "This key was used for a different request. Use a new key for each change.",
    );
  }
  if (!first && plane.now() - (started.get(key) ?? -Infinity) < RUNNING_MS_MAX) {
    throw new Problem("request_in_progress", "Wait for the first attempt to end, then repeat the call.");
  }
  started.set(key, plane.now());
  const replay = first && jsonResponse(first.json, first.status, first.version);
  replay?.headers.set("idempotent-replayed", "true");
  return {
    replay,
    remember(answer: Answer): void {
      const at = plane.now();
      const bytes = plane.blobs.putJson(key, { ...answer, fingerprint });
      plane.storage.kv.put(`${QUEUE}${String(Math.floor(at)).padStart(16, "0")}/${key}`, {
        key,
        at,
        bytes,
      } satisfies Queued);
      addToTotal(plane, bytes);
    },
    end: () => void started.delete(key),
  };
}

function total(plane: Plane): number {
  return plane.storage.kv.get<number>(TOTAL_KEY) ?? 0;
}

function addToTotal(plane: Plane, bytes: number): void {
  plane.storage.kv.put(TOTAL_KEY, total(plane) + bytes);
}

function forgetOld(plane: Plane): void {
  for (;;) {
    const [oldest] = [...plane.storage.kv.list<Queued>({ prefix: QUEUE, limit: 1 })];
    if (!oldest) return;
    const [queueKey, { key, at, bytes }] = oldest;
    if (plane.now() - at < KEPT_MS && total(plane) <= KEPT_BYTES_MAX) return;
    plane.blobs.delete(key);
    plane.storage.kv.delete(queueKey);
    addToTotal(plane, -bytes);
  }
}
