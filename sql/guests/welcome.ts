import { conflict, type Refusal, unavailable } from "../../origin/refusal.ts";
import type { Place } from "../../origin/scope.ts";
import { PhaseChanged, type RecentKey } from "../database.ts";
import type { TableShard } from "../shard.ts";
import { atMost, sleep } from "../waiting.ts";
import { announce } from "./sorting.ts";

const WAIT_MS = { keyless: 8_000, keyed: 1_000 };
const RETRY_MS = 20;
const SLACK_MS = 50;

/**
 * Resolves once the next request would find every tenant that was made since `startedAt`, or else gives the reason.
 * The database cannot tell which request made a key, so each request answers for all that were made while it ran.
 */
export async function welcome(
  shard: TableShard,
  startedAt: number,
  hasKey: boolean,
): Promise<Refusal | undefined> {
  const keys = (await madeSince(shard, startedAt)).map(({ key }) => key);
  if (keys.length === 0) return undefined;
  // A pause waits for a request with a key, so that must not wait for the pause.
  const isAstray = (place: Place): boolean =>
    !shard.isHome(place) || (!hasKey && shard.isPaused(place)) || shard.detourOf(place.key) !== undefined;
  for (
    const deadline = performance.now() + WAIT_MS[hasKey ? "keyed" : "keyless"];
    performance.now() < deadline;
  ) {
    await shard.claim.check();
    if (!shard.placesOf(keys.map((key) => ({ key }))).some(isAstray)) return undefined;
    const phase = shard.nonce;
    const made = await shard.database.keys.list(
      { states: ["new", "stray", "guest", "leaving"], keys },
      keys.length,
    );
    if (made.some(({ state }) => state === "stray"))
      return conflict(
        "tenant_exists",
        "a tenant that was just made exists on another shard already; neither was changed",
      );
    const unplaced = shard.placesOf(made.filter(({ state }) => state === "new")).filter(isAstray);
    // A shard with no keys of its own may be stopped at any time, so it must not be left with a guest.
    const isHosting = made.some(({ key }) => shard.detourOf(key)?.to === shard.id);
    if (unplaced.length === 0 && !(isHosting && shard.isVacant)) return undefined;
    const guests = unplaced.filter((place) => !shard.isHome(place));
    const announcing = announce(shard, guests, phase).catch((error: unknown) => {
      if (!(error instanceof PhaseChanged)) throw error;
    });
    await atMost(
      deadline - performance.now(),
      announcing.then((isHeard) => (isHeard && guests.length > 0 ? undefined : sleep(RETRY_MS))),
    );
  }
  return unavailable(
    "tenant_pending",
    "a tenant was made, and will be found once the shard that holds its key answers",
  );
}

/** The database's clock is another, and a query may wait, so it asks for a little more than it needs. */
async function madeSince({ database }: TableShard, startedAt: number): Promise<RecentKey[]> {
  for (let slackMs = SLACK_MS; ; slackMs *= 4) {
    const askedAt = performance.now();
    const keys = await database.keys.recent(askedAt - startedAt + slackMs);
    const now = performance.now();
    if (now - askedAt <= slackMs) return keys.filter(({ ageMs }) => ageMs <= now - startedAt);
  }
}
