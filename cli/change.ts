// The one path of every change: ask for the plan, show it, get consent, then make exactly that change.
import { randomUUID } from "node:crypto";
import type { Client, Outcome } from "../client/index.ts";
import { connect } from "./connect.ts";
import { Failure } from "./failure.ts";
import { follow, isSelfDriven } from "./follow.ts";
import { planLines, resultLines } from "./output/plan.ts";
import type { Terminal } from "./output/terminal.ts";

export interface Confirming {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly abandon?: readonly string[];
  readonly reason?: string;
}

export interface ChangeInput extends Confirming {
  readonly ring: string;
  readonly ifVersion?: number;
  readonly steps?: number;
  readonly every?: number;
  readonly wait?: boolean;
  readonly timeout?: number;
}

/** What the dry run and the real call each add to a request. */
export interface Write {
  readonly params: { readonly ring: string };
  readonly query: Omit<Confirming, "yes"> & { readonly steps?: number; readonly everyMs?: number };
  readonly ifMatch?: number;
  readonly idempotencyKey?: string;
}

export type Send = (client: Client, write: Write) => Promise<Outcome>;

/** `headline` stands for the plan of a change that moves nothing, such as a pause. */
export async function change(
  input: ChangeInput,
  terminal: Terminal,
  send: Send,
  headline?: string,
): Promise<void> {
  const { ring, force, abandon, reason, steps, every, ifVersion } = input;
  if (every !== undefined && steps === undefined) throw new Failure("--every needs --steps.");
  const client = connect(terminal);
  const write = { params: { ring }, query: { force, abandon, reason, steps, everyMs: every } };

  const shown = await send(client, { ...write, query: { ...write.query, dryRun: true }, ifMatch: ifVersion });
  if (input.dryRun || shown.result === "unchanged")
    return terminal.result(shown, () => planLines(shown, headline));
  terminal.say(planLines(shown, headline));
  await requireConsent(input, shown, terminal);

  const outcome = await send(client, { ...write, ifMatch: shown.fromVersion, idempotencyKey: randomUUID() });
  const selfDriven = outcome.result === "staged" && (await isSelfDriven(client, ring));
  const waits = selfDriven && (input.wait ?? terminal.canAsk);
  terminal.say(resultLines(outcome, selfDriven, waits));
  const ending = waits ? await follow(client, ring, input.timeout!, terminal) : undefined;
  terminal.result({ ...outcome, ...ending }, () => []);
}

/** Returns only if the change that was just shown may go ahead. */
export async function requireConsent(
  { yes, force, abandon = [] }: Confirming,
  { needsForce, needsAbandon }: Pick<Outcome, "needsForce" | "needsAbandon">,
  terminal: Terminal,
): Promise<void> {
  if (needsAbandon.length > 0) {
    const flags = `--abandon ${[...abandon, ...needsAbandon].join()}${needsForce && !force ? " --force" : ""}`;
    throw new Failure(
      "This change would lose data. Nothing was changed.",
      `Read the plan, and add ${flags} only if you mean to give that up.`,
      "data_loss",
    );
  }
  if (needsForce && !force) {
    throw new Failure(
      "This change needs --force. Nothing was changed.",
      "Read the plan, and add --force if you mean it.",
      "large_move",
    );
  }
  await requireYes(yes, terminal);
}

export async function requireYes(yes: boolean | undefined, terminal: Terminal): Promise<void> {
  if (yes) return;
  if (!terminal.canAsk)
    throw new Failure("There is no terminal to ask at. Nothing was changed.", "Add --yes to go ahead.");
  if (!(await terminal.confirm("Go ahead?"))) throw new Failure("Cancelled. Nothing was changed.");
}
