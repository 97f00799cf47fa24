// Waits for a staged change that ends by itself: steps, or an automatic handoff.
import { setTimeout as sleep } from "node:timers/promises";
import type { Answer, Client } from "../client/index.ts";
import { Refusal } from "./connect.ts";
import { Failure } from "./failure.ts";
import { duration } from "./output/format.ts";
import { withProgress } from "./output/progress.ts";
import { progressOf } from "./output/status.ts";
import type { Terminal } from "./output/terminal.ts";

const POLL_MS_MIN = 100;
const POLL_MS_MAX = 2_000;
const ANSWER_MS_MAX = 15_000;

export async function isSelfDriven(client: Client, ring: string): Promise<boolean> {
  const params = { ring };
  const { handoff, pinMoves } = await client.call("GET /v1/rings/{ring}/status", { params });
  if (handoff) return handoff.kind !== "manual";
  return (
    pinMoves.length === 0 || (await client.call("GET /v1/rings/{ring}", { params })).spec.handoff === "auto"
  );
}

/** Gives the ring's version once nothing is staged. */
export async function follow(
  client: Client,
  ring: string,
  timeoutMs: number,
  terminal: Terminal,
): Promise<{ finishedVersion: number }> {
  const params = { ring };
  const startedAt = Date.now();
  await withProgress(terminal, async (report) => {
    for (;;) {
      const status = await poll(client, ring);
      if (status && !status.handoff && status.pinMoves.length + status.addressMoves.length === 0) return;
      const { fraction, detail } = status
        ? progressOf(status)
        : { fraction: 0, detail: "the control plane does not answer" };
      report(fraction, detail);
      const waitedMs = Date.now() - startedAt;
      if (waitedMs >= timeoutMs) {
        throw new Failure(
          `Stopped waiting after ${duration(timeoutMs)}, at: ${detail}. The change goes on.`,
          `Wait again with "ringway wait ${ring}", or stop it with "ringway abort ${ring}".`,
        );
      }
      await sleep(Math.min(POLL_MS_MAX, POLL_MS_MIN + waitedMs / 10, timeoutMs - waitedMs));
    }
  });

  // An abort also leaves nothing staged, and must not pass for success.
  const { version, versions } = await client.call("GET /v1/rings/{ring}/versions", { params });
  const end = versions.find(({ action }) => action === "commit" || action === "abort");
  if (end?.action === "abort") {
    throw new Failure(
      `${end.by} aborted the change in version ${end.version}.`,
      `See where the ring stands with: ringway status ${ring}`,
    );
  }
  terminal.say([[`Done. Ring ${ring} is at version ${version}.`, "green"]]);
  return { finishedVersion: version };
}

/** The change outlives a restart of the control plane or a broken connection, so the waiting does too. */
async function poll(
  client: Client,
  ring: string,
): Promise<Answer<"GET /v1/rings/{ring}/status"> | undefined> {
  try {
    return await client.call("GET /v1/rings/{ring}/status", {
      params: { ring },
      signal: AbortSignal.timeout(ANSWER_MS_MAX),
    });
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) throw error;
    return undefined;
  }
}
