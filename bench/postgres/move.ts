import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import type { PostgresServer, TestDatabase } from "../../test/support/postgres/server.ts";
import { until } from "../../test/support/stack.ts";
import { median, printTable } from "../support/figures.ts";
import { type Bench, rowsFor, SCHEMA, startPair } from "./pair.ts";

const ROUNDS = Number(process.env.ROUNDS ?? 3);
const TENANTS = 1_000;
const WRITE_GAP_MS = 10;
type Role = "owner" | "trusted";

/** Notes the time of each step of a move. */
const STOPWATCH = `create table ringway.times (step text, at timestamptz default clock_timestamp());
  create function ringway.note_time() returns trigger language plpgsql as $$
    begin insert into ringway.times values (coalesce(new.value::json ->> 'name', 'copied')); return null; end $$;
  create trigger note_time after insert or update on ringway.state for each row
    when (new.name in ('phase', 'copy') and new.value is not null) execute function ringway.note_time()`;
const spans = (from: string, ...to: string[]): string => `(select extract(epoch from
  (select min(at) from ringway.times later where later.at > t.at and step in ('${to.join("', '")}')) - at)::float8 as took
  from ringway.times t where step = '${from}') spans`;
const COPY_SECONDS = `select sum(took) from ${spans("copying", "copied")}`;
const PAUSE_MS = `select coalesce(1000 * max(took), 0) from ${spans("holding", "committed", "copying", "aborted")}`;

async function fill(server: PostgresServer, role: Role, rows: string): Promise<TestDatabase> {
  const database = await server.createDatabase(SCHEMA, role);
  await database.rows(rows);
  await database.rows("vacuum analyze");
  await server.admin.query("checkpoint");
  return database;
}

async function drop(...pairs: [PostgresServer, TestDatabase][]): Promise<void> {
  for (const [server, { name }] of pairs) await server.admin.query(`drop database ${name} with (force)`);
}

/** Gives the longest write, in ms. */
async function underWrites(
  url: string,
  keys: readonly string[],
  work: () => Promise<unknown>,
): Promise<number> {
  let [longestMs, isOver] = [0, false];
  const write = async (key: string | undefined): Promise<number> => {
    const startedAt = performance.now();
    const response = await fetch(`${url}/tenants/${key}/orders`, { method: "POST", body: '{"item":"x"}' });
    if (!response.ok) throw new Error(await response.text());
    await response.text();
    return performance.now() - startedAt;
  };
  for (let n = 0; n < 200; n++) await write(keys[n % keys.length]);
  const writing = (async () => {
    for (let n = 0; !isOver; n++, await sleep(WRITE_GAP_MS))
      longestMs = Math.max(longestMs, await write(keys[n % keys.length]));
  })();
  await Promise.race([work(), writing]);
  isOver = true;
  await writing;
  return longestMs;
}

async function replicate(
  { source, receiver }: Bench,
  from: TestDatabase,
  keys: readonly string[],
): Promise<number> {
  const to = await receiver.createDatabase(SCHEMA);
  const [publisher, subscriber] = [from, to].map(({ adminUrl }) => new pg.Client(adminUrl)) as [
    pg.Client,
    pg.Client,
  ];
  await Promise.all([publisher.connect(), subscriber.connect()]);
  await publisher.query(
    `create publication share for table tenants where (id in (${keys})), orders where (tenant_id in (${keys})) with (publish = 'insert')`,
  );
  const startedAt = performance.now();
  await subscriber.query(
    `create subscription share connection '${from.adminUrl}' publication share with (binary = ${source.major >= 16})`,
  );
  const isCopied = "select from pg_subscription_rel having bool_and(srsubstate in ('s', 'r'))";
  await until("it is in sync", async () => (await subscriber.query(isCopied)).rowCount, 600_000);
  const seconds = (performance.now() - startedAt) / 1000;
  await subscriber.query("drop subscription share");
  await publisher.query("drop publication share");
  await Promise.all([publisher.end(), subscriber.end()]);
  await drop([receiver, to]);
  return seconds;
}

async function move(bench: Bench, role: Role, isBusy: boolean) {
  const { source, receiver, stack } = bench;
  const [from, to] = [
    await fill(source, role, rowsFor(TENANTS, 1_000 * TENANTS)),
    await receiver.createDatabase(SCHEMA, role),
  ];
  const pair = await startPair(stack, [from, to]);
  for (const database of [from, to]) await database.rows(STOPWATCH);
  const all = Array.from({ length: TENANTS }, (_, i) => `${i + 1}`);
  let [whole, swept] = [0, 0];
  const add = async (): Promise<void> => {
    const startedAt = Date.now();
    await pair.call("PUT", "/shards/b", { url: pair.shards[1]!.agent.url });
    whole = ((await pair.settled()) - startedAt) / 1000;
    await pair.rested();
    swept = (Date.now() - startedAt) / 1000;
  };
  const longestMs = isBusy ? await underWrites(stack.routerUrl, all, add) : await add().then(() => 0);
  const [copy, rows, keys, memory] = [
    await to.value(COPY_SECONDS),
    await to.value("select count(*)::int from orders"),
    await to.column("select id from tenants"),
    pair.memory(),
  ];
  const pauseMs: number = await from.value(PAUSE_MS);
  await pair.stop();
  await drop([source, from], [receiver, to]);
  return { copy, whole, swept, rows, keys, longestMs, pauseMs, memory };
}

/** A new shard takes a quarter of 1,000 tenants. Logical replication copies the same ones. */
export async function benchMove(bench: Bench): Promise<void> {
  const peerSource = await fill(bench.source, "owner", rowsFor(TENANTS, 1_000 * TENANTS));
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    const trusted = await move(bench, "trusted", false);
    const peer = await replicate(bench, peerSource, trusted.keys);
    rounds.push({
      trusted,
      peer,
      owner: await move(bench, "owner", false),
      busy: await move(bench, "trusted", true),
    });
  }
  await drop([bench.source, peerSource]);
  const { rows, keys, memory } = rounds[0]!.trusted;
  const row = (name: string, seconds: (round: (typeof rounds)[number]) => number): string[] => [
    name,
    median(rounds.map(seconds)).toFixed(2),
    Math.round(rows / median(rounds.map(seconds))).toLocaleString("en"),
    median(rounds.map((round) => round.peer / seconds(round))).toFixed(2),
  ];
  printTable(
    [`${keys.length} tenants, ${rows.toLocaleString("en")} rows`, "Seconds", "Rows a second", "Of its rate"],
    [
      row("Logical replication with a row filter", ({ peer }) => peer),
      row("The copy, in the replica role", ({ trusted }) => trusted.copy),
      row("The whole move", ({ trusted }) => trusted.whole),
      row("The same, until the old rows are archived", ({ trusted }) => trusted.swept),
      row("The whole move while a client writes", ({ busy }) => busy.whole),
      row("The copy, as a plain owner", ({ owner }) => owner.copy),
      row("The whole move, as a plain owner", ({ owner }) => owner.whole),
    ],
  );
  console.log(
    `Longest pause in each round, ms: ${rounds.map(({ busy }) => Math.round(busy.pauseMs)).join(", ")}. Longest write: ${rounds.map(({ busy }) => Math.round(busy.longestMs)).join(", ")}. An agent's peak memory: ${Math.round(memory)} MiB.\n`,
  );
}

/** Ten times the rows, in tenants of over a million, which are written to while they move. */
export async function benchLarge({ source, receiver, stack }: Bench): Promise<void> {
  const [from, to] = [
    await fill(source, "trusted", rowsFor(2, 2_500_000)),
    await receiver.createDatabase(SCHEMA, "trusted"),
  ];
  const pair = await startPair(stack, [from, to]);
  await pair.call("PUT", "/shards/b", { url: pair.shards[1]!.agent.url, weight: 0 }).then(pair.settled);
  await from.rows(STOPWATCH);
  let seconds = 0;
  const longestMs = await underWrites(stack.routerUrl, ["1", "2"], async () => {
    const startedAt = performance.now();
    await pair.call("PATCH", "/pins?force=true", { pins: { 1: "b", 2: "b" } }).then(pair.settled);
    seconds = (performance.now() - startedAt) / 1000;
    await pair.rested();
  });
  const rate = Math.round(2_500_000 / seconds).toLocaleString("en");
  console.log(
    `Two tenants of 1,250,000 rows: ${seconds.toFixed(1)} s, ${rate} rows a second. Longest pause: ${Math.round(await from.value(PAUSE_MS))} ms. Longest write, clean-up included: ${Math.round(longestMs)} ms. An agent's peak memory: ${Math.round(pair.memory())} MiB.\n`,
  );
  await pair.stop();
  await drop([source, from], [receiver, to]);
}
