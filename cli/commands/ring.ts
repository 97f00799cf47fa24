// Changes to a ring as a whole.
import { type ChangeInput, change, type Send } from "../change.ts";
import { Failure } from "../failure.ts";
import { readSpec } from "../files/spec.ts";
import type { Terminal } from "../output/terminal.ts";

interface SpecInput extends ChangeInput {
  readonly file: string;
}

async function sendingSpec(file: string, terminal: Terminal): Promise<Send> {
  const { spec, explain } = await readSpec(file, terminal);
  return (client, write) =>
    client.call("PUT /v1/rings/{ring}", { ...write, body: spec }).catch((error: unknown) => {
      throw explain(error);
    });
}

export async function plan(
  input: SpecInput & { readonly detailedExitcode?: boolean },
  terminal: Terminal,
): Promise<void> {
  const send = await sendingSpec(input.file, terminal);
  let pendingFrom: number | undefined;
  await change({ ...input, dryRun: true }, terminal, async (client, write) => {
    const outcome = await send(client, write);
    if (outcome.result !== "unchanged") pendingFrom = outcome.fromVersion;
    return outcome;
  });
  if (pendingFrom === undefined) return;
  terminal.say([
    `Nothing was changed. To make exactly this change, run "apply" with --if-version ${pendingFrom}.`,
  ]);
  if (input.detailedExitcode) terminal.exitCode = 2;
}

export async function apply(input: SpecInput, terminal: Terminal): Promise<void> {
  await change(input, terminal, await sendingSpec(input.file, terminal));
}

export function rollback(
  input: ChangeInput & { readonly version: string },
  terminal: Terminal,
): Promise<void> {
  if (!/^[1-9]\d*$/.test(input.version))
    throw new Failure(
      `"${input.version}" is not a version.`,
      `List them with: ringway history ${input.ring}`,
    );
  const body = { version: Number(input.version) };
  return change(input, terminal, (client, write) =>
    client.call("POST /v1/rings/{ring}/rollback", { ...write, body }),
  );
}

export function deleteRing(input: ChangeInput, terminal: Terminal): Promise<void> {
  return change(input, terminal, (client, write) => client.call("DELETE /v1/rings/{ring}", write));
}

export function rebalance(
  input: ChangeInput & { readonly even?: boolean; readonly movedMax?: number },
  terminal: Terminal,
): Promise<void> {
  const { even, movedMax } = input;
  return change(input, terminal, (client, write) =>
    client.call("POST /v1/rings/{ring}/rebalance", { ...write, query: { ...write.query, even, movedMax } }),
  );
}
