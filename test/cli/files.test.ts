// The commands that work through a file of keys.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../cli/package-root.ts";
import { busiestByChance } from "../../cli/partition/chance.ts";
import { ShardFiles } from "../../cli/partition/shard-files.ts";
import { Tally } from "../../cli/tally.ts";
import { buildRing, lookupOf } from "../../ring/build/ring.ts";
import { startShards } from "../support/shards.ts";
import { until } from "../support/stack.ts";
import { scratch } from "./run.ts";
import { STORE, shards, specOf, startSession } from "./session.ts";

const { stack, env, cli, json, create } = await startSession();
const { dir, file } = scratch();
const keys = Array.from({ length: 3000 }, (_, i) => `00${i}`);
const placementsOf = async (ring: string) =>
  (await stack.admin("POST", `/v1/rings/${ring}/locate`, { keys })).body.placements;

test("locate --file answers as the control plane does", async () => {
  await create("where", {
    replicas: 2,
    pins: { "007": "c" },
    shards: [...shards("bcd"), { ...shards("a")[0], down: true }],
  });
  const path = file("keys.txt", keys.join("\n"));
  const expected = await placementsOf("where");
  expect((await json(`locate where --file ${path}`)).placements).toEqual(expected);
  expect((await cli(`locate where --file ${path}`)).stdout.split("\n")[8]).toBe(
    `007\t${expected[7].slot}\tc\tc`,
  );
});

test("locate --url finds the hash and the shard that the router does", async () => {
  const origins = await startShards([..."abc"]);
  onTestFinished(async () => void (await Promise.all(origins.map((origin) => origin.stop()))));
  const key = ["{header:x-tenant}", "{query:q}", "{segment:2}"];
  await create("real", { routes: ["*/real/*"], key, shards: origins.map((origin) => origin.spec) });
  await stack.routed("real", "/real/1");
  for (const [path, tenant = ""] of [
    ["/real/1", "東京"],
    ["/real/1", "zoë"],
    ["/real/x?q=a%20b+c"],
    ["/real/caf%C3%A9"],
    ["/real/a/../é#top"],
  ]) {
    const url = stack.routerUrl + path;
    const response = await fetch(url, { headers: { "x-tenant": Buffer.from(tenant).toString("latin1") } });
    const [{ hash, target }] = (await json(["locate", "--url", url, "-H", `x-tenant: ${tenant}`])).placements;
    expect(response.headers.get("x-route")).toContain(`hash=${hash},`);
    expect((await response.json()).shard).toBe(target);
  }
});

describe("partition", () => {
  const header = 'id;"note"\r\n';
  const rowOf = (key: string) => `${key};"a ""b""\r\n${key}"\r\n`;
  const users = file("users.csv", `\uFEFF${header}${keys.map(rowOf).join("")}`);

  test("gives each holder its rows, byte for byte and in order", async () => {
    await create("split", { ...STORE, replicas: 2, writes: "all", shards: shards("abcd") });
    const out = join(dir, "deep/out");
    const { rows, evenness } = await json(`partition split ${users} --column id --out ${out}`);
    const placements = await placementsOf("split");
    expect(readdirSync(out)).toEqual(["a.csv", "b.csv", "c.csv", "d.csv"]);
    for (const id of "abcd") {
      const own = placements.filter((placement) => placement.shards.includes(id));
      expect(readFileSync(join(out, `${id}.csv`), "utf8")).toBe(
        header + own.map(({ key }) => rowOf(key)).join(""),
      );
    }
    expect(rows).toBe(keys.length);
    expect(evenness.busiest).toBeLessThan(evenness.highByChance);

    const again = await cli(`partition split ${users} --column id --out ${out}`);
    expect([again.code, again.stderr]).toEqual([1, expect.stringContaining("is not empty")]);
    expect(readdirSync(out)).toHaveLength(4);
  });

  test("follows pins, and says when keys are more uneven than chance", async () => {
    await create("skew", {
      ...STORE,
      pins: { vip: "d" },
      shards: [...shards("abc"), { ...shards("d")[0], weight: 0 }],
    });
    const lines = [...keys, ...Array(500).fill("big"), "vip"].map((id) => `{"id": "${id}", "n": 1.50}\n`);
    const { stdout } = await cli(
      `partition skew ${file("skew.jsonl", lines.join(""))} --column id --out ${dir}/skew`,
    );
    expect(stdout).toContain("more than chance explains");
    expect(readFileSync(join(dir, "skew/d.jsonl"), "utf8")).toBe(lines.at(-1));
  });

  test("leaves nothing behind when a late row is faulty", async () => {
    await create("late", STORE);
    const path = file("late.csv", `id,n\n${"key,1\n".repeat(30_000)},2\n`);
    mkdirSync(join(dir, "existing"));
    for (const out of ["new", "existing"]) {
      expect((await cli(`partition late ${path} --column id --out ${dir}/${out}`)).stderr).toContain(
        "late.csv:30002: the key is empty",
      );
    }
    expect([existsSync(join(dir, "new")), readdirSync(join(dir, "existing"))]).toEqual([false, []]);
  });

  test("leaves nothing behind on Ctrl-C", async () => {
    await create("stopped", STORE);
    const out = join(dir, "stopped");
    const args = ["partition", "stopped", "-", "--column", "id", "--out", out];
    const child = spawn(process.execPath, [join(packageRoot, "dist/cli/main.js"), ...args], { env });
    child.stdin.on("error", () => {}).write(`id,n\n${"key,1\n".repeat(30_000)}`);
    await until("it is writing", () => existsSync(out));
    child.kill("SIGINT");
    expect(await once(child, "exit")).toEqual([null, "SIGINT"]);
    expect(existsSync(out)).toBe(false);
  });

  test("keeps apart two shards whose names the disk takes for one", () => {
    const files = new ShardFiles(join(dir, "folded"), 2);
    const paths = [files.open("a", "csv", ""), files.open("a", "csv", "")];
    files.append(0, "first");
    files.append(1, "second");
    files.finish();
    expect(paths.map((path) => readFileSync(path, "utf8"))).toEqual(["first", "second"]);
  });

  test("keeps rows in order, whatever their length against the buffers'", () => {
    const files = new ShardFiles(join(dir, "buffers"), 10_000);
    const path = files.open("a", "csv", "header\n");
    const rows = Array.from({ length: 300 }, (_, i) => `${"€".repeat((i * 37) % 2000)}\n`);
    for (const row of rows) files.append(0, row);
    files.finish();
    expect(readFileSync(path, "utf8")).toBe(`header\n${rows.join("")}`);
  });

  test.each([
    [2000, 3],
    [2000, 20],
    [300, 100],
  ])("knows what chance gives %i keys on %i shards", (keyCount, shardCount) => {
    const spec = specOf("r", { shards: shards(Array.from({ length: shardCount }, (_, i) => `s${i}`)) });
    const lookup = lookupOf(buildRing(spec));
    const peaks = Array.from({ length: 400 }, (_, run) => {
      const counts = new Array(shardCount).fill(0);
      for (let i = 0; i < keyCount; i++) counts[lookup.owner(`${run}/${i}`)]++;
      return (Math.max(...counts) * shardCount) / keyCount;
    }).sort((left, right) => left - right);
    const [median, high] = busiestByChance(keyCount, new Array(shardCount).fill(1 / shardCount), [0.5, 0.9]);
    expect((median - 1) / (peaks[200] - 1)).toBeCloseTo(1, 0.3);
    expect((high - 1) / (peaks[360] - 1)).toBeCloseTo(1, 0.3);
  });
});

describe("load", () => {
  test("then rebalance evens out a hot key, and --even undoes it", async () => {
    await create("hot", { shards: shards("abcdef") });
    const path = file("hot.csv", `path,count\n/hot,30000\n${keys.map((key) => `${key},20\n`).join("")}`);
    expect((await cli(`load hot ${file("half.csv", "key,count\na,5\nb,1.234\n")}`)).stderr).toContain(
      "half.csv:3: the count",
    );
    expect((await cli(`load hot ${file("sum.csv", "key,count\na,5\nb,2\nTotal,7\n")}`)).stderr).toContain(
      "sum.csv:4: this row is the sum",
    );
    expect((await json("status hot")).load).toBeNull();

    expect((await cli(`load hot ${path} --column path`)).stdout).toContain(
      "Reported 90,000 requests, from 3,001 rows",
    );
    expect((await cli("status hot")).stdout).toMatch(/HOT KEY.*\n\d+ +\d+ +33\.33%/);
    const { balance } = await json("rebalance hot -y");
    expect(balance.peakBefore).toBeGreaterThan(2);
    expect(balance.peakAfter).toBeLessThan(1.1);
    expect((await json("locate hot /hot")).placements[0].shards.length).toBeGreaterThan(1);
    await json("rebalance hot --even -y");
    expect((await json("status hot")).rebalanced).toBe(false);
  });

  test("sends a log of more than 4 MiB of distinct keys", async () => {
    await create("long");
    const lines = Array.from({ length: 600 }, (_, i) => `${String(i).padEnd(10_000, "x")}\n`);
    expect((await json(`load long ${file("long.txt", lines.join(""))} --replace`)).load.requests).toBeCloseTo(
      600,
      -1,
    );
  });

  test("counts every request in bounded memory, and keeps heavy and pinned keys by name", () => {
    const tally = new Tally(lookupOf(buildRing(specOf("r", { pins: { rare: "a" } }))));
    tally.add("rare", 1);
    for (let i = 0; i < 200_000; i++) tally.add(i % 100 === 0 ? "heavy" : `key${i}`, 1);
    const named = new Map(tally.keys());
    expect(named.size).toBeLessThan(51_000);
    expect([named.get("heavy"), named.get("rare")]).toEqual([2000, 1]);
    expect([...named, ...tally.slots()].reduce((sum, [, requests]) => sum + requests, 0)).toBe(200_001);
  });
});
