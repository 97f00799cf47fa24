// What can become of a staged change: the ring's, or with `key`, one pin's.
import type { Answer } from "../../client/index.ts";
import { type ChangeInput, change } from "../change.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { follow, isSelfDriven } from "../follow.ts";
import { table } from "../output/format.ts";
import { manualSteps } from "../output/plan.ts";
import type { Terminal } from "../output/terminal.ts";

interface StagedInput extends ChangeInput {
  readonly key?: string;
  readonly fenced?: boolean;
}

type Verb = "commit" | "abort" | "pause" | "resume";

/** A commit has a plan to show instead. */
const HEADLINES: Partial<Record<Verb, (keys: string) => string>> = {
  abort: (keys) => `Drop the move of ${keys}. What has moved already stays moved.`,
  pause: (keys) =>
    `Have routers answer 503 to writes to ${keys}. They learn of it late, so this is no fence.`,
  resume: (keys) => `Let routers pass writes to ${keys} again.`,
};

export function act(verb: Verb): (input: StagedInput, terminal: Terminal) => Promise<void> {
  return (input, terminal) => {
    const { ring, key, fenced } = input;
    const staged =
      verb === "abort" ? "every staged key, and of any shard to a new address" : "the staged keys";
    const headline = HEADLINES[verb]?.(key === undefined ? staged : JSON.stringify(key));
    return change(
      input,
      terminal,
      (client, write) => {
        const options = { ...write, query: { ...write.query, fenced } };
        return key === undefined
          ? client.call(`POST /v1/rings/{ring}/${verb}`, options)
          : client.call(`POST /v1/rings/{ring}/pins/{key}/${verb}`, { ...options, params: { ring, key } });
      },
      headline,
    );
  };
}

export async function wait({ ring, timeout }: StagedInput, terminal: Terminal): Promise<void> {
  const client = connect(terminal);
  if (!(await isSelfDriven(client, ring))) {
    throw new Failure(
      `Ring ${ring} is waiting for you, so it will not finish by itself.`,
      manualSteps(ring).join("\n"),
    );
  }
  terminal.result({ ring, ...(await follow(client, ring, timeout!, terminal)) }, () => []);
}

export async function moves({ ring }: StagedInput, terminal: Terminal): Promise<void> {
  const client = connect(terminal);
  const page = (start: number): Promise<Answer<"GET /v1/rings/{ring}/moves">> =>
    client.call("GET /v1/rings/{ring}/moves", { params: { ring }, query: { start } });
  let { version, moves, next } = await page(0);
  while (next !== null) {
    const more = await page(next);
    if (more.version !== version)
      throw new Failure(`Ring ${ring} changed while its moves were being read.`, "Run this again.");
    moves.push(...more.moves);
    next = more.next;
  }
  const rows = (): string[][] =>
    moves.map(({ slot, start, end, from, to }) => [
      ...[slot, start, end].map(String),
      from.join(),
      to.join(),
    ]);
  terminal.result({ ring, version, moves }, () =>
    table(["SLOT", "FIRST HASH", "LAST HASH", "FROM", "TO"], rows()),
  );
}
