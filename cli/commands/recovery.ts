// Backups, and the ways to replace all rings at once.

import { randomUUID } from "node:crypto";
import { createWriteStream, existsSync, openAsBlob, rmSync } from "node:fs";
import { rename, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { isDeepStrictEqual } from "node:util";
import { JSONParser } from "@streamparser/json";
import type { Answer } from "../../client/index.ts";
import { type Confirming, requireConsent } from "../change.ts";
import { withCleanup } from "../cleanup.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { bytes, percent, table } from "../output/format.ts";
import { lossLines } from "../output/plan.ts";
import type { Line, Terminal } from "../output/terminal.ts";

type RecoveryCall = "POST /v1/restore" | "POST /v1/snapshot/adopt" | "POST /v1/snapshot/overwrite";
type Recovery = Answer<RecoveryCall>;

export async function backup(
  { file, force }: { readonly file?: string; readonly force?: boolean },
  terminal: Terminal,
): Promise<void> {
  const path = file === "-" ? undefined : file;
  if (path !== undefined && !force && existsSync(path))
    throw new Failure(`${path} exists already.`, "Choose another name, or add --force to replace it.");
  const response = await connect(terminal).send("GET /v1/backup");
  const pieces = whole(response.body!.pipeThrough(new TextDecoderStream()));
  if (path === undefined) {
    for await (const piece of pieces) await terminal.stream(piece);
    return;
  }
  await stat(dirname(path));
  const draft = `${path}.${randomUUID()}.unfinished`;
  await withCleanup(
    () => rmSync(draft, { force: true }),
    async () => {
      // It holds the seeds and the pinned keys.
      await pipeline(pieces, createWriteStream(draft, { mode: 0o600, flush: true }));
      await rename(draft, path);
    },
  );
  const { size } = await stat(path);
  terminal.result({ file: path, bytes: size }, () => [`Saved ${bytes(size)} to ${path}.`]);
}

/** A Worker that fails after its headers may end the body cleanly, so the document itself must show that it is whole. */
async function* whole(pieces: AsyncIterable<string>): AsyncGenerator<string> {
  const parser = new JSONParser({ paths: [], keepStack: false });
  parser.onValue = (): void => {};
  for await (const piece of pieces) {
    parser.write(piece);
    yield piece;
  }
  if (!parser.isEnded) throw new Failure("The backup ended early, and cannot be used.", "Run this again.");
}

export async function restore(
  input: Confirming & { readonly file: string },
  terminal: Terminal,
): Promise<void> {
  if (!(await stat(input.file)).isFile())
    throw new Failure(
      `${input.file} is not a file.`,
      "A backup is read twice, for the plan and for the change, so save it first.",
    );
  await recover("POST /v1/restore", input, terminal, await openAsBlob(input.file));
}

export function adopt(input: Confirming, terminal: Terminal): Promise<void> {
  return recover("POST /v1/snapshot/adopt", input, terminal);
}

export function overwrite(input: Confirming, terminal: Terminal): Promise<void> {
  return recover("POST /v1/snapshot/overwrite", input, terminal);
}

async function recover(
  call: RecoveryCall,
  input: Confirming,
  terminal: Terminal,
  stream?: Blob,
): Promise<void> {
  const { force, abandon, reason } = input;
  const client = connect(terminal);
  const preview = (): Promise<Recovery> =>
    client.call(call, { query: { dryRun: true, force, abandon }, stream });
  const shown = await preview();
  if (input.dryRun) return terminal.result(shown, () => recoveryLines(shown));
  terminal.say(recoveryLines(shown));
  await requireConsent(input, shown, terminal);
  // No one version stands for all rings, so after a wait at the prompt the plan itself is compared.
  if (!input.yes && !isDeepStrictEqual(shown, await preview())) {
    throw new Failure(
      "The rings changed after the plan was shown. Nothing was changed.",
      "Run this again for a new plan.",
    );
  }
  const done = await client.call(call, {
    query: { force, abandon, reason },
    stream,
    idempotencyKey: randomUUID(),
  });
  terminal.result(done, () => [["Done.", "green"]]);
}

function recoveryLines({ rings, notes, needsForce, needsAbandon }: Recovery): Line[] {
  const rows = rings.map(({ name, result, version, moved }) => [
    name,
    result,
    String(version),
    percent(moved),
  ]);
  return [
    ...(rows.length > 0
      ? table(["RING", "WOULD BE", "VERSION", "KEYS THAT MOVE"], rows)
      : ["There would be no rings."]),
    ...notes,
    ...lossLines(
      rings.flatMap(({ name, lost }) =>
        lost.map(({ shard, detail }) => ({ shard: `${shard} of ring ${name}`, detail })),
      ),
      needsAbandon,
    ),
    ...(needsForce ? ["It needs --force."] : []),
  ];
}
