// An enrolment says what the shard holds. This brings the keys' states into line with it.
import { enrol } from "../origin/ownership/enrolment.ts";
import { conflict } from "../origin/refusal.ts";
import { Scope } from "../origin/scope.ts";
import { type Enrolment, rangesOf } from "../protocol/handoff.ts";
import type { Key } from "./database.ts";
import type { Discovery } from "./discovery.ts";
import { detourEntry, type Entry, extentOf, type Move, noDetour, phaseEntry } from "./entries.ts";
import { dropEmptyStrays, findGuests, pagesOf, sortNewKeys } from "./guests/sorting.ts";
import { detoursAfter } from "./move/participant.ts";
import { OLD_COPIES, removeKeys } from "./move/sweep.ts";
import { tidy } from "./move/tidy.ts";
import type { TableShard } from "./shard.ts";
import { atMost } from "./waiting.ts";

const WAIT_MS = 20_000;
const PAGE_KEYS = 10_000;

export async function enrolTables(
  shard: TableShard,
  discovery: Discovery,
  enrolment: Enrolment,
): Promise<void> {
  const { keys } = shard.database;
  const before = shard.state.profile.enrolled;
  if (!enrolment.hash)
    throw conflict("old_control_plane", "the control plane must be upgraded to move tables");
  await enrol(shard, enrolment, () => [
    ...ending(shard, enrolment),
    ["hash", enrolment.hash],
    ["vetted", { instance: shard.claim.instance }],
  ]);
  await tidy(shard);
  if (before && before.hashing !== enrolment.hashing)
    await keys.changeAll({ states: ["held", "guest", "stray", "left"] }, null);
  // The update makes it durable.
  if (before) await reconcile(shard).then(() => shard.state.update());
  if (enrolment.recovering) return recallGuests(shard);
  if (shard.entry("isPlaced")) return;
  if (enrolment.directory.members?.length) await placeOldTenants(shard, discovery);
  await shard.state.update({ others: [["isPlaced", true]] });
}

/** An old or empty database lacks the notes of its later guests. One that it has rows for becomes a stray at its host. */
async function recallGuests(shard: TableShard): Promise<void> {
  const own = (await findGuests(shard)).filter((guest) => shard.isHome(guest));
  const present = new Set(await (await shard.catalog.current()).present(own.map(({ key }) => key)));
  const absent = own.filter(({ key }) => !present.has(key));
  await shard.database.keys.change(absent, { from: ["new", "held"], to: "left", adds: true });
  await shard.state.update({ others: absent.map(detourEntry) });
}

/** Tenants from before the ring must be found by the first request, so the enrolment fails until they would be. */
async function placeOldTenants(shard: TableShard, discovery: Discovery): Promise<void> {
  const { keys } = shard.database;
  await discovery.requireKnown(WAIT_MS);
  await atMost(WAIT_MS, sortNewKeys(shard));
  const unplaced = shard
    .placesOf(await keys.list({ states: ["new"] }, PAGE_KEYS))
    .find((place) => !shard.isHome(place));
  if (unplaced) {
    const key = JSON.stringify(unplaced.key);
    throw conflict(
      "unplaced",
      `shard ${shard.id} has rows for key ${key}, and has yet to reach the shard that holds it`,
    );
  }
}

/** The control plane has decided any batch by now, and the enrolment shows how. */
function ending(shard: TableShard, enrolment: Enrolment): Entry[] {
  const move = shard.openMove;
  const departed = shard.detours.filter(({ leftAt }) => leftAt !== undefined).map(noDetour);
  // Only the host can decide on guests.
  if (move && "guests" in move && shard.phase === "voted") return [...departed, phaseEntry("voted", move)];
  if (!move) return [...departed, phaseEntry(shard.phase, shard.entry("move"))];
  const isCommitted =
    shard.phase === "voted" && holdsMoved(shard.id, move, enrolment) === (move.receiver === shard.id);
  return [
    ...departed,
    ...(isCommitted ? detoursAfter(shard, move) : []),
    phaseEntry(isCommitted ? "committed" : "aborted", move),
  ];
}

function holdsMoved(self: string, move: Move, { groups, pins }: Enrolment): boolean {
  const held = new Scope(groups.flatMap(({ ranges }) => rangesOf(ranges)));
  return extentOf(move).spans.some(({ start: hash, key }) => {
    const pin = pins.find((one) => one.key === key);
    return pin ? pin.holder === self : held.has({ hash, key: key ?? "" });
  });
}

async function reconcile(shard: TableShard): Promise<void> {
  const { database } = shard;
  const states = ["held", "guest", "stray", "left", ...OLD_COPIES] as const;
  for await (const page of pagesOf(shard, { states }, PAGE_KEYS)) {
    const phase = shard.nonce;
    const isHere = (key: Key): boolean =>
      shard.isHome(key) && (shard.detourOf(key.key)?.to ?? shard.id) === shard.id;
    const gained = page.filter((key) => key.state !== "held" && isHere(key));
    const lost = page.filter((key) => key.state === "held" && !shard.isHome(key));
    // An old copy may be partly swept, so the key starts empty, and the copy goes to the archive.
    const old = gained.filter(({ state }) => OLD_COPIES.includes(state));
    if (old.length > 0) {
      const tables = await shard.catalog.current();
      if (!(await database.withWriters(WAIT_MS, ([writer]) => removeKeys(shard, writer, tables, old))))
        throw conflict("busy", `shard ${shard.id} is still cleaning up`);
    }
    if (lost.length > 0) await database.keys.change(lost, { from: ["held"], to: "stray", phase });
    if (gained.length === 0) continue;
    await database.keys.change(gained, { from: ["guest", "stray", "left"], to: "held", phase });
    await shard.state.note(() =>
      gained.filter(({ key }) => shard.detourOf(key)?.to === shard.id).map(noDetour),
    );
  }
  await dropEmptyStrays(shard);
}
