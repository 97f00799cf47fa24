import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type RunningShard, runShard } from "../../examples/kv-shard/run.ts";
import { shardToken } from "../../ring/digest.ts";
import { startStack, until } from "../../test/support/stack.ts";
import { RING, RING_PATH, SECRET, STORE } from "../../test/support/store/admin.ts";
import { median, printTable } from "../support/figures.ts";

const RECORDS = Number(process.env.RECORDS ?? 100_000);
const FILL_RECORDS = 10_000;
const ROUNDS = 5;
const WRITE_GAP_MS = 5;

interface Round {
  readonly bulk: number;
  readonly whole: number;
  readonly swept: number;
  readonly underWrites: number;
  readonly longestWriteMs: number;
}

/** Moves every record from one example shard to an empty one: by a bulk stream, by a handoff, and by one under writes. */
export async function benchCopy(): Promise<void> {
  const rounds: Round[] = [];
  for (let round = 0; round < ROUNDS; round++) rounds.push(await measure());
  const row = (name: string, figure: Exclude<keyof Round, "longestWriteMs">): string[] => {
    const seconds = median(rounds.map((round) => round[figure]));
    const ratio = median(rounds.map((round) => round.bulk / round[figure]));
    return [name, seconds.toFixed(2), Math.round(RECORDS / seconds).toLocaleString("en"), ratio.toFixed(2)];
  };
  printTable(
    [
      `${RECORDS.toLocaleString("en")} records of 1 KB, between two example shards`,
      "Seconds",
      "Records a second",
      "Of the bulk rate",
    ],
    [
      row("One plain bulk stream", "bulk"),
      row("A whole handoff, from the call until `status` shows its end", "whole"),
      row("The same, until the old copy has been deleted too", "swept"),
      row("A whole handoff while a client writes", "underWrites"),
    ],
  );
  console.log(
    `Longest write in each round, ms: ${rounds.map(({ longestWriteMs }) => Math.round(longestWriteMs)).join(", ")}\n`,
  );
}

async function measure(): Promise<Round> {
  const dir = await mkdtemp(join(tmpdir(), "ringway-bench-"));
  const main = new URL("bulk-shard.ts", import.meta.url);
  const start = async (id: string): Promise<RunningShard> =>
    runShard({
      ring: RING,
      id,
      token: await shardToken(SECRET, RING, id),
      port: 0,
      data: join(dir, id),
      main,
    });
  const [stack, a, plain, b, c] = await Promise.all([
    startStack({ secret: SECRET }),
    start("a"),
    start("plain"),
    start("b"),
    start("c"),
  ]);
  const get = async ({ url }: RunningShard, path: string): Promise<string> =>
    (await fetch(url + path)).text();
  const status = async (): Promise<{ publishedVersion: unknown; handoff: unknown }> =>
    (await stack.admin("GET", `${RING_PATH}/status`)).body;
  const handOff = async (id: string, { url }: RunningShard): Promise<void> => {
    await stack.admin("PUT", `${RING_PATH}?force=true`, { ...STORE, shards: [{ id, url }] });
    while ((await status()).handoff !== null) await sleep(25);
  };
  const checkArrived = async (receiver: RunningShard): Promise<void> => {
    if (Number(await get(receiver, "/count")) !== RECORDS) throw new Error("not every record arrived");
  };
  const write = async (n: number): Promise<void> => {
    const response = await fetch(`${stack.routerUrl}/kv/key-${n % RECORDS}`, {
      method: "PUT",
      body: "x".repeat(1024),
    });
    if (response.status !== 204) throw new Error(`a write got ${response.status}: ${await response.text()}`);
  };
  try {
    await stack.admin("PUT", RING_PATH, { ...STORE, seed: 1, shards: [{ id: "a", url: a.url }] });
    await until("the ring is published", async () => (await status()).publishedVersion);
    for (let from = 0; from < RECORDS; from += FILL_RECORDS)
      await get(a, `/fill?from=${from}&count=${FILL_RECORDS}`);

    const bulk = await secondsFor(() => get(plain, `/load?source=${a.url}`));
    await checkArrived(plain);
    const whole = await secondsFor(() => handOff("b", b));
    const sweep = await secondsFor(async () => {
      while ((await get(a, "/is-empty")) !== "true") await sleep(25);
    });
    await checkArrived(b);

    for (let n = 0; n < 50; n++) await write(n);
    let [isOver, longestWriteMs] = [false, 0];
    const writing = (async (): Promise<void> => {
      for (let n = 0; !isOver; n++, await sleep(WRITE_GAP_MS))
        longestWriteMs = Math.max(longestWriteMs, 1000 * (await secondsFor(() => write(n))));
    })();
    const underWrites = await secondsFor(() => handOff("c", c));
    while ((await get(b, "/is-empty")) !== "true") await sleep(25);
    isOver = true;
    await writing;
    await checkArrived(c);
    return { bulk, whole, swept: whole + sweep, underWrites, longestWriteMs };
  } finally {
    await Promise.all([stack, a, plain, b, c].map((running) => running.stop()));
    await rm(dir, { recursive: true, force: true });
  }
}

async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}
