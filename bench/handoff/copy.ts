import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type RunningShard, runShard } from "../../examples/kv-shard/run.ts";
import { shardToken } from "../../ring/digest.ts";
import { startStack, until } from "../../test/support/stack.ts";
import { RING, RING_PATH, SECRET, STORE } from "../../test/support/store/admin.ts";
import { printTable } from "../support/figures.ts";

const RECORDS = 100_000;
const FILL_RECORDS = 10_000;

/** Moves every record from one example shard to an empty one, by a bulk stream and then by a handoff. */
export async function benchCopy(): Promise<void> {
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
  const [stack, source, plain, target] = await Promise.all([
    startStack({ secret: SECRET }),
    start("a"),
    start("plain"),
    start("b"),
  ]);
  const get = async ({ url }: RunningShard, path: string): Promise<string> =>
    (await fetch(url + path)).text();
  const status = async (): Promise<{ publishedVersion: unknown; handoff: unknown }> =>
    (await stack.admin("GET", `${RING_PATH}/status`)).body;
  const timed = async (receiver: RunningShard, work: () => Promise<unknown>): Promise<number> => {
    const startedAt = performance.now();
    await work();
    const seconds = (performance.now() - startedAt) / 1000;
    if (Number(await get(receiver, "/count")) !== RECORDS) throw new Error("not every record arrived");
    return seconds;
  };
  try {
    await stack.admin("PUT", RING_PATH, { ...STORE, seed: 1, shards: [{ id: "a", url: source.url }] });
    await until("the ring is published", async () => (await status()).publishedVersion);
    for (let from = 0; from < RECORDS; from += FILL_RECORDS)
      await get(source, `/fill?from=${from}&count=${FILL_RECORDS}`);

    const bulkSeconds = await timed(plain, () => get(plain, `/load?source=${source.url}`));
    const handoffSeconds = await timed(target, async () => {
      await stack.admin("PUT", `${RING_PATH}?force=true`, {
        ...STORE,
        shards: [{ id: "b", url: target.url }],
      });
      await until(
        "the handoff has ended",
        () => sleep(50).then(async () => (await status()).handoff === null),
        300_000,
      );
    });
    const row = (name: string, seconds: number): string[] => [
      name,
      seconds.toFixed(2),
      Math.round(RECORDS / seconds).toLocaleString("en"),
      (bulkSeconds / seconds).toFixed(2),
    ];
    printTable(
      [
        "100,000 records of 1 KB, between two example shards",
        "Seconds",
        "Records a second",
        "Of the bulk rate",
      ],
      [
        row("One plain bulk stream", bulkSeconds),
        row("The copying in a handoff", Number(await get(target, "/copy-ms")) / 1000),
        row("That whole handoff, with its commits and the deletion of the old copy", handoffSeconds),
      ],
    );
  } finally {
    await Promise.all([stack, source, plain, target].map((running) => running.stop()));
    await rm(dir, { recursive: true, force: true });
  }
}
