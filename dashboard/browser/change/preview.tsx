import type { JSX } from "preact";
import type { Outcome } from "../../../client/index.ts";
import { bytes, count, percent, some } from "../format.ts";
import { Notice } from "../parts/notice.tsx";
import { Flows } from "./flows.tsx";

type Plan = Outcome["plan"];

const LINES_SHOWN = 6;
const SIGNS = { add: "+", change: "~", remove: "−" };

export function Preview({
  outcome,
  effect,
}: {
  readonly outcome: Outcome;
  readonly effect?: string;
}): JSX.Element {
  const { plan, result, fromVersion } = outcome;
  const lines = [
    ...plan.changes.slice(0, LINES_SHOWN).map(changeLine),
    ...plan.pins.slice(0, LINES_SHOWN).map(pinLine),
  ].slice(0, LINES_SHOWN);
  const unlisted = plan.changes.length + plan.pinCount - lines.length;
  if (unlisted > 0) lines.push(`  and ${count(unlisted)} more`);

  return (
    <div class="preview">
      <div role="status">
        <p class="headline">{headline(outcome)}</p>
        <p class="note">
          {result !== "unchanged" && effect} {fromVersion > 0 && `Planned from version ${fromVersion}.`}
        </p>
      </div>
      {plan.records !== undefined && (
        <p>{`The handoff copies ${plan.isSampled ? "about " : ""}${count(plan.records, "record")}, ${bytes(plan.bytes ?? 0)}.`}</p>
      )}
      {plan.transfers.length > 0 && <Flows plan={plan} />}
      {lines.length > 0 && <pre>{lines.join("\n")}</pre>}
      {result === "staged" && (
        <Notice tone="info" title="This is staged first.">
          A key keeps its holders until its data has moved and the handoff commits.
        </Notice>
      )}
      {plan.notes.length > 0 && (
        <Notice tone="info">
          {plan.notes.map((note) => (
            <p key={note}>{note}</p>
          ))}
        </Notice>
      )}
    </div>
  );
}

function headline({ result, plan }: Outcome): string {
  if (result === "unchanged") return "Nothing would change";
  if (result === "created") return `The ring would come back with ${count(plan.shards.length, "shard")}`;
  if (plan.rekeyedBy.length > 0) return `A new ${some(plan.rekeyedBy)} counts as moving every key`;
  if (plan.moved > 0) return `${percent(plan.moved)} of the keys would move`;
  if (plan.ownersMoved > 0) return `${percent(plan.ownersMoved)} of the keys would get another owner`;
  return plan.pinsMoved > 0 ? `${count(plan.pinsMoved, "pinned key")} would move` : "No slot would move";
}

function changeLine({ action, shard, field, before, after }: Plan["changes"][number]): string {
  const name = `${SIGNS[action]} ${[shard, field].filter(Boolean).join(" ")}`;
  const shown = (value: unknown): string => JSON.stringify(value) ?? "not set";
  if (action === "change") return `${name}: ${shown(before)} → ${shown(after)}`;
  const { url, weight } = (after ?? before) as { url: string; weight: number };
  return `${name}: ${url}, weight ${weight}`;
}

function pinLine({ key, from, to, pin }: Plan["pins"][number]): string {
  const name = pin === null ? `${SIGNS.remove} pin` : `${SIGNS.change} pin`;
  return `${name} ${JSON.stringify(key)}: ${from ?? "no shard"} → ${to ?? "no shard"}`;
}
