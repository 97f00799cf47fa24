// Takes the rows of tenants that have left out of the live tables.
import type { AnswerOf, BodyOf } from "../../protocol/handoff.ts";
import type { Key, KeyState, Tables, Writer } from "../database.ts";
import type { Discovery } from "../discovery.ts";
import type { TableShard } from "../shard.ts";
import { atMost, oneAtATime, sleep } from "../waiting.ts";
import { tidy } from "./tidy.ts";

export const OLD_COPIES: readonly KeyState[] = ["leftover", "spare", "copied"];
const STEP_KEYS = 100;
/** A move that wants to begin waits for no more than one step. */
const STEP_MS = 100;
const DUE = { states: ["spare", "copied"] } as const;
const MORE = { next: { hash: 0, key: "", id: "" } };

/** A copy that an aborted move made is simply deleted. Any other is archived. */
export async function removeKeys(
  { database }: TableShard,
  writer: Writer,
  tables: Tables,
  keys: readonly Key[],
  forMs?: number,
): Promise<void> {
  for (const archives of [false, true]) {
    const some = keys.filter(({ state }) => (state !== "copied") === archives).map(({ key }) => key);
    if (some.length > 0 && (await writer.remove(tables, some, { archives, forMs })))
      await database.keys.changeAll({ states: OLD_COPIES, keys: some }, "left");
  }
}

export class Sweeper {
  readonly #shard: TableShard;
  readonly #discovery: Discovery;
  #running: Promise<void> | undefined;
  #vacantAt: number | undefined;

  constructor(shard: TableShard, discovery: Discovery) {
    this.#shard = shard;
    this.#discovery = discovery;
  }

  /** Until nothing is due, or a move needs the database. */
  readonly run = oneAtATime(async () => {
    const shard = this.#shard;
    const { database, claim } = shard;
    while (!shard.openMove && (await database.keys.list(DUE, 1)).length > 0) {
      // Another agent may still be reading those rows for a client.
      if (!(await claim.reports(STEP_MS, ({ isStreaming }) => !isStreaming))) return;
      const tables = await this.#discovery.requireKnown();
      await database.withWriters(STEP_MS, async ([writer]) => {
        await claim.catchUp();
        shard.requireService();
        await removeKeys(shard, writer, tables, await database.keys.list(DUE, STEP_KEYS), STEP_MS);
      });
    }
  });

  /** The control plane's word that the old copies are not needed. It asks again while there is a `next`. */
  async release({ batch }: BodyOf<"sweep">): Promise<AnswerOf<"sweep">> {
    const shard = this.#shard;
    const { keys } = shard.database;
    if (!shard.directory) return {};
    shard.requireService();
    if (batch < shard.state.profile.sequence) return MORE;
    await tidy(shard);
    await keys.changeAll({ states: ["leftover"] }, "spare");
    this.#running ??= this.run().finally(() => {
      this.#running = undefined;
    });
    await atMost(STEP_MS, this.#running);
    // A shard that is leaving the ring may be stopped after this, so its guests must be gone too. Those that
    // sign up from now on get no answer until they are.
    this.#vacantAt = shard.isVacant ? (this.#vacantAt ?? performance.now()) : undefined;
    const awaited =
      this.#vacantAt === undefined
        ? DUE
        : ({
            states: [...DUE.states, "guest", "leaving", "new"],
            ageMsMin: performance.now() - this.#vacantAt,
          } as const);
    if ((await keys.list(awaited, 1)).length === 0) {
      this.#vacantAt = undefined;
      // The control plane will not ask again, so no crash may undo this.
      await shard.state.update();
      return {};
    }
    if (!this.#running) await sleep(STEP_MS);
    return MORE;
  }
}
