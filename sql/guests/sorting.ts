// The fence lets any new key in. One that the ring gives to another shard becomes a guest: its home takes note,
// and forwards its requests here. If its home already has the key, it is a stray, and waits for the operator.
import type { Place } from "../../origin/scope.ts";
import { type Key, type KeyFilter, PhaseChanged } from "../database.ts";
import { type Detour, detourEntry, noDetour } from "../entries.ts";
import { type Answer, ask, type Body } from "../messages.ts";
import { PAGE_KEYS, type TableShard } from "../shard.ts";
import { outlast } from "../waiting.ts";

const PAUSE_WAIT_MS = 3_000;
const WRITES_WAIT_MS = 1_000;
const ANNOUNCE_TIMEOUT_MS = 5_000;
const HOSTED_TIMEOUT_MS = 2_000;

export async function* pagesOf(
  { database }: TableShard,
  filter: KeyFilter,
  size = PAGE_KEYS,
): AsyncGenerator<Key[]> {
  for (let after: string | null = null; ; ) {
    const page: Key[] = await database.keys.list({ ...filter, after }, size);
    if (page.length > 0) yield page;
    if (page.length < size) return;
    after = page.at(-1)?.key ?? null;
  }
}

/** Accepts the new keys that this shard holds, as far as they are `isDue`. Gives whether any others are left. */
export async function keepOwn(shard: TableShard, isDue: (place: Place) => boolean): Promise<boolean> {
  const { keys } = shard.database;
  let hasOthers = false;
  for await (const page of pagesOf(shard, { states: ["new"] })) {
    const phase = shard.nonce;
    const own = shard.placesOf(page).filter((place) => shard.isHome(place) && isDue(place));
    const [away, here] = [true, false].map((isAway) =>
      own.filter(({ key }) => Boolean(shard.detourOf(key)) === isAway),
    );
    if (here?.length) await keys.change(here, { from: ["new"], to: "held", phase });
    if (away?.length) await keys.change(away, { from: ["new"], to: "stray", phase });
    hasOthers ||= own.length < page.length;
  }
  return hasOthers;
}

export async function sortNewKeys(shard: TableShard): Promise<void> {
  if (!(await keepOwn(shard, (place) => !shard.isPaused(place)))) return;
  let phase = shard.nonce;
  for await (const page of pagesOf(shard, { states: ["new"] })) {
    if (!(await announce(shard, shard.placesOf(page), phase))) return;
    phase = shard.nonce;
  }
}

/** A home that was abandoned, or put back from an old image, has lost its notes. Gives where to go on. */
export async function remindHomes(shard: TableShard, after: string | null): Promise<string | null> {
  const phase = shard.nonce;
  const page = await shard.database.keys.list({ states: ["guest"], after }, PAGE_KEYS);
  await announce(shard, page, phase);
  return page[PAGE_KEYS - 1]?.key ?? null;
}

/**
 * Tells every other shard of the keys that are not this one's, since it knows only its own slots. `phase` is from
 * before their states were read. False if no shard had a word on any of them.
 */
export async function announce(shard: TableShard, places: readonly Place[], phase: string): Promise<boolean> {
  const guests = places.filter((place) => !shard.isHome(place));
  if (guests.length === 0) return true;
  const { noted, taken } = await askHomes(shard, guests);
  const staying = guests.filter(({ key }) => noted.has(key));
  const strays = guests.filter(({ key }) => taken.has(key));
  const unnoted = staying.filter(({ key }) => shard.detourOf(key)?.to !== shard.id);
  if (unnoted.length + strays.length > 0) {
    await shard.state.update(() => {
      if (shard.nonce !== phase) throw new PhaseChanged();
      return {
        others: [
          ...unnoted.map((guest) => detourEntry(shard.detourTo(shard.id, guest))),
          ...strays.map(noDetour),
        ],
      };
    });
  }
  const { keys } = shard.database;
  await keys.change(staying, { from: ["new"], to: "guest", phase });
  await keys.change(strays, { from: ["new", "guest"], to: "stray", phase });
  return staying.length + strays.length > 0;
}

/** Every guest, as its host knows it. For when a home's own notes are lost. */
export async function findGuests(shard: TableShard): Promise<Detour[]> {
  const answers = await Promise.all(
    (shard.directory?.members ?? []).map(async (host) => {
      // One that is away reminds this shard when it is back.
      const answer = await ask(shard.peers, host, "hosted", {}, HOSTED_TIMEOUT_MS).catch(() => undefined);
      return (answer?.guests ?? []).map((guest) => shard.detourTo(host, guest));
    }),
  );
  return answers.flat();
}

/** Does not wait for a shard that is away, once every key has been spoken for. */
function askHomes(
  shard: TableShard,
  guests: readonly Place[],
): Promise<Record<"noted" | "taken", Set<string>>> {
  const verdicts = { noted: new Set<string>(), taken: new Set<string>() };
  return new Promise((resolve) => {
    const asked = (shard.directory?.members ?? []).map((member) =>
      ask(shard.peers, member, "guests", { guests }, ANNOUNCE_TIMEOUT_MS).then(
        ({ noted, taken }) => {
          for (const key of noted) verdicts.noted.add(key);
          for (const key of taken) verdicts.taken.add(key);
          if (verdicts.noted.size + verdicts.taken.size >= guests.length) resolve(verdicts);
        },
        (cause: unknown) => shard.peers.logFailure(member, cause),
      ),
    );
    void Promise.all(asked).then(() => resolve(verdicts));
  });
}

/** As the home. It says nothing of a key that is not its own. */
export async function noteGuests(
  shard: TableShard,
  host: string,
  { guests }: Body<"guests">,
): Promise<Answer<"guests">> {
  await shard.requireTrust();
  await shard.visits.until(() => !guests.some((guest) => shard.isPaused(guest)), PAUSE_WAIT_MS);
  const isOwn = (place: Place): boolean => shard.isHome(place) && !shard.isPaused(place);
  const unknown = guests.filter((guest) => isOwn(guest) && !shard.detourOf(guest.key));
  const isAbsent = unknown.length > 0 ? await fenceAbsent(shard, unknown, host) : new Map<string, boolean>();
  const isDue = (guest: Place): boolean =>
    isAbsent.get(guest.key) === true && isOwn(guest) && !shard.detourOf(guest.key);
  if (unknown.some(isDue))
    await shard.state.update(() => ({
      others: unknown.filter(isDue).map((guest) => detourEntry(shard.detourTo(host, guest))),
    }));
  const own = guests.filter(isOwn).map(({ key }) => ({ key, to: shard.detourOf(key)?.to }));
  const noted = own.filter(({ to }) => to === host).map(({ key }) => key);
  if (noted.length > 0) await shard.claim.spread();
  const isTaken = ({ key, to }: (typeof own)[number]): boolean =>
    to === undefined ? isAbsent.get(key) === false : to !== host;
  return { noted, taken: own.filter(isTaken).map(({ key }) => key) };
}

/** Closes the fence for those keys that have no rows here, and says for each whether that is so, if it is sure. */
async function fenceAbsent(
  shard: TableShard,
  places: readonly Place[],
  host: string,
): Promise<Map<string, boolean>> {
  const { keys } = shard.database;
  const tables = await shard.catalog.current();
  const present = new Set(await tables.present(places.map(({ key }) => key)));
  const verdicts = new Map([...present].map((key) => [key, false]));
  const empty = places.filter(({ key }) => !present.has(key));
  const fenced = await keys.change(empty, {
    from: ["new", "held", "left"],
    to: "left",
    adds: true,
    shard: host,
  });
  // A transaction that passed the fence before may still commit.
  const isSettled = (await outlast(() => keys.openWrites(fenced), WRITES_WAIT_MS)).length === 0;
  const reopened = isSettled ? await tables.present(fenced) : fenced;
  if (reopened.length > 0) await keys.changeAll({ states: ["left"], keys: reopened }, "new");
  for (const key of fenced) if (!reopened.includes(key)) verdicts.set(key, true);
  return verdicts;
}

/** The operator may have deleted a stray's rows, or given them another key. */
export async function dropEmptyStrays(shard: TableShard): Promise<void> {
  for await (const page of pagesOf(shard, { states: ["stray"] })) {
    const names = page.map(({ key }) => key);
    const present = new Set(await (await shard.catalog.current()).present(names));
    await shard.database.keys.changeAll(
      { states: ["stray"], keys: names.filter((key) => !present.has(key)) },
      "left",
    );
  }
}
