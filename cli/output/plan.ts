// A plan as text, from the same data that `--json` prints.
import type { Outcome } from "../../client/index.ts";
import type { Change } from "../../ring/build/difference.ts";
import type { PinChange, Plan, ShardPlan } from "../../ring/build/plan.ts";
import type { Shard } from "../../ring/spec.ts";
import { abridged, bytes, count, inline, percent, shellWord, table } from "./format.ts";
import type { Colour, Line } from "./terminal.ts";

const ROWS_MAX = 50;
const MARKS: Record<Change["action"], readonly [string, Colour]> = {
  add: ["+", "green"],
  change: ["~", "yellow"],
  remove: ["-", "red"],
};

const literal = (value: unknown): string => JSON.stringify(value) ?? "(unset)";

export function planLines(outcome: Outcome, headline?: string): Line[] {
  const { ring, result, fromVersion, needsForce, needsAbandon, plan } = outcome;
  if (result === "unchanged")
    return [`No changes. Ring ${ring} stays at version ${fromVersion}.`, ...plan.notes];
  const title: Line = [
    fromVersion === 0 ? `Ring ${ring}, new:` : `Ring ${ring}, from version ${fromVersion}:`,
    "bold",
  ];
  const losses = lossLines(plan.lost, needsAbandon);
  if (headline) return [title, headline, ...losses];
  const sections: Line[][] = [
    [title, ...changeLines(plan)],
    result === "deleted" ? [] : shareLines(plan.shards),
    [
      ...plan.notes,
      [total(outcome), "bold"],
      ...sizeLines(plan),
      ...(result === "staged" ? ["The change is staged first, and keys move later."] : []),
      ...(needsForce ? [["This is a large change, which takes --force.", "red"] as const] : []),
      ...losses,
    ],
  ];
  return sections.filter((lines) => lines.length > 0).flatMap((lines, i) => (i > 0 ? ["", ...lines] : lines));
}

function sizeLines({ records, bytes: size = 0, isSampled }: Outcome["plan"]): string[] {
  if (records === undefined) return [];
  return [`The handoff copies ${isSampled ? "about " : ""}${count(records, "record")}, ${bytes(size)}.`];
}

export function lossLines(lost: Outcome["plan"]["lost"], needsAbandon: readonly string[]): Line[] {
  const [shown, more] = abridged(lost, ROWS_MAX);
  return [
    ...shown.map(({ shard, detail }): Line => [inline(`Gives up shard ${shard}: ${detail}`), "red"]),
    ...more,
    ...(needsAbandon.length > 0 ? [[`That takes --abandon ${needsAbandon.join()}.`, "red"] as const] : []),
  ];
}

function changeLines({ changes, pins, pinCount }: Plan): Line[] {
  // Removals come last in a plan, and are the rows that must not be cut off.
  const ordered = changes.toSorted((left, right) => rank(left) - rank(right));
  const [shownChanges, moreChanges] = abridged(ordered, ROWS_MAX);
  const [shownPins, morePins] = abridged(pins, ROWS_MAX, pinCount);
  return [...shownChanges.map(changeLine), ...moreChanges, ...shownPins.map(pinLine), ...morePins];
}

function rank({ action, shard }: Change): number {
  return shard === undefined ? 0 : action === "remove" ? 1 : 2;
}

function marked(action: Change["action"], text: string): Line {
  const [mark, colour] = MARKS[action];
  return [`  ${mark} ${text}`, colour];
}

function changeLine({ action, shard, field, before, after }: Change): Line {
  if (action === "change") {
    return marked(
      action,
      `${shard === undefined ? "" : `shard ${shard}  `}${field}: ${literal(before)} -> ${literal(after)}`,
    );
  }
  const { id, url, ...rest } = (after ?? before) as Shard;
  const fields = Object.entries(rest).map(([name, value]) => `${name} ${literal(value)}`);
  return marked(action, `shard ${id}  ${url}  ${fields.join(", ")}`);
}

function pinLine({ key, from, to, pin, movesData }: PinChange): Line {
  const action = pin === null ? "remove" : from === null || from === to ? "add" : "change";
  const path = from === to ? `stays on ${to}` : `${from ?? "(refused)"} -> ${to ?? "(refused)"}`;
  return marked(
    action,
    `pin ${literal(key)}  ${movesData || from === to ? path : `${path}, no data to move`}`,
  );
}

function shareLines(shards: readonly ShardPlan[]): string[] {
  const shift = ({ before, after }: ShardPlan): number => Math.abs(after - before);
  if (!shards.some(shift)) return [];
  const ordered =
    shards.length > ROWS_MAX ? shards.toSorted((left, right) => shift(right) - shift(left)) : shards;
  const [shown, more] = abridged(ordered, ROWS_MAX);
  const rows = shown.map(({ id, weight, before, after, fairShare }) => [
    id,
    String(weight),
    ...[before, after, fairShare].map(percent),
  ]);
  return [...table(["SHARD", "WEIGHT", "BEFORE", "AFTER", "BY WEIGHT"], rows), ...more].map(
    (line) => `  ${line}`,
  );
}

function total({ result, fromVersion, plan }: Outcome): string {
  if (result === "deleted") return "Plan: delete the ring, which stops all of its traffic.";
  if (fromVersion === 0) return `Plan: create the ring with ${count(plan.shards.length, "shard")}.`;
  const counts = Object.keys(MARKS).map(
    (action) => [plan.changes.filter((each) => each.action === action).length, action] as const,
  );
  const parts = counts
    .filter(([number]) => number > 0)
    .map(([number, action]) => `${count(number)} to ${action}`);
  if (plan.pinCount > 0) parts.push(`${count(plan.pinCount, "pin")} (${count(plan.pinsMoved)} moving)`);
  return `Plan: ${parts.length > 0 ? `${parts.join(", ")}. ` : ""}${movement(plan)}`;
}

function movement({ moved, ownersMoved, rekeyedBy, pinsMoved }: Plan): string {
  if (rekeyedBy.length > 0) return `A new ${rekeyedBy.join(" and ")} counts as moving every key.`;
  const keys = moved > 0 ? `${percent(moved)} of keys move` : `No ${pinsMoved > 0 ? "other " : ""}keys move`;
  return percent(ownersMoved) === percent(moved)
    ? `${keys}.`
    : `${keys}; ${percent(ownersMoved)} get another owner.`;
}

export function resultLines(
  { ring, result, version, plan }: Outcome,
  isSelfDriven: boolean,
  waits: boolean,
): Line[] {
  if (result === "deleted") return [[`Deleted ring ${ring}. A rollback can bring it back.`, "green"]];
  if (result !== "staged") {
    const moved = result === "changed" && plan.moved > 0 ? ` ${percent(plan.moved)} of keys moved.` : "";
    return [[`Ring ${ring} is at version ${version}.${moved}`, "green"]];
  }
  const staged: Line = [`Staged in version ${version} of ring ${ring}.`, "green"];
  if (isSelfDriven) return waits ? [staged] : [staged, `Follow it with: ringway wait ${ring}`];
  const [onlyPin] = plan.pinCount === 1 ? plan.pins : [];
  const isPins = plan.changes.length === 0 && plan.moveCount === 0;
  return [staged, ...manualSteps(ring, isPins ? (onlyPin ? shellWord(onlyPin.key) : "KEY") : undefined)];
}

/** How to end a manual handoff, of the ring or of one key. */
export function manualSteps(ring: string, key?: string): string[] {
  const command = (verb: string): string =>
    key ? `ringway pin ${verb} ${ring} ${key}` : `ringway ${verb} ${ring}`;
  return [
    "Requests go to the old holders until you commit:",
    `  1. Copy the data.${key ? "" : ` "${command("moves")}" lists the hash ranges.`}`,
    `  2. Stop writes with "${command("pause")}", make the old holders refuse those keys, and copy the rest.`,
    `  3. Run "${command("commit")} --fenced", or give up with "${command("abort")}".`,
  ];
}
