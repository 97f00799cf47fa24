import { setTimeout as sleep } from "node:timers/promises";
import type { PoolClient } from "pg";
import { describe, expect, test } from "vitest";
import { agentCommand, type TableRing, useRings } from "../support/postgres/shards.ts";
import { until } from "../support/stack.ts";

const startRing = useRings();
const TABLES = ["tenants", "orders", "items"];
const KEYS = Array.from({ length: 40 }, (_, i) => i + 1);
const CLEAN = { found: 0, unreachable: [], unmended: [] };

async function expectAtOwners(ring: TableRing) {
  const owners = await ring.ownerOf(KEYS);
  for (const { id, column } of Object.values(ring.shards)) {
    const own = KEYS.filter((_, i) => owners[i] === id);
    expect(await column("select distinct tenant_id::int from orders order by 1")).toEqual(own);
    expect(await column("select n from generate_series(1, 40) n where ringway.holds(n)")).toEqual(own);
  }
}

describe.each(["owner", "trusted"] as const)("as the role %s", (role) => {
  test("one database becomes three and then two, under requests and a job, with two agents each", async () => {
    const ring = await startRing({ role, agents: 2 });
    await ring.create("a");
    const acknowledged = new Map(KEYS.map((key) => [key, 0]));
    const jobs: string[] = [];
    const faults: unknown[] = [];
    let isRunning = true;
    const clients = [0, 1, 2, 3].map(async (client) => {
      while (isRunning) {
        for (const key of KEYS.filter((one) => one % 4 === client)) {
          const answer = await ring.ask(
            key,
            "update orders set total = total + 1 where tenant_id = $1 returning total",
            [key],
          );
          const count = acknowledged.get(key)! + 1;
          acknowledged.set(key, count);
          const totals =
            answer.status === 200
              ? (answer.body as { total: number }[]).map(({ total }) => total - count)
              : [];
          if (`${totals.sort()}` !== "1,2,3") faults.push([key, answer]);
        }
      }
    });
    const job = (async () => {
      for (let n = 0; isRunning; n++) {
        const insert =
          "insert into items (tenant_id, order_id, note) select tenant_id, min(id), $2 from orders where tenant_id = $1 group by 1 returning note";
        for (const { column } of Object.values(ring.shards))
          jobs.push(
            ...(await column(insert, [(n % 40) + 1, `job ${n}`]).catch((error) =>
              error.code === "RW001" ? [] : Promise.reject(error),
            )),
          );
        await sleep(2);
      }
    })();

    for (const id of "bc") await ring.add(id).then(ring.settled);
    await ring.change("DELETE", "/shards/a?force=true");
    await ring.settled();
    isRunning = false;
    await Promise.all([...clients, job]);
    await ring.atRest();

    expect(faults).toEqual([]);
    const notes = await Promise.all(
      Object.values(ring.shards).map(({ column }) => column("select note from items where note like 'job%'")),
    );
    expect(notes.flat().sort()).toEqual(jobs.sort());
    expect(jobs.length).toBeGreaterThan(20);
    await expectAtOwners(ring);
    expect(await ring.verify()).toMatchObject({ ...CLEAN, records: 400 + jobs.length });
    expect(ring.log).toEqual([]);
  });

  test("a rollback brings every row back, and the archive brings back a tenant that was deleted", async () => {
    const ring = await startRing({ role });
    const { a } = ring.shards;
    const before = await ring.rowsOf(...TABLES);
    await ring.create("a");
    await ring.add("b");
    await ring.atRest();
    const key = await ring.shards.b!.value("select min(id) from tenants");
    const refusal = { code: "RW001", message: `ringway: tenant "${key}" has moved to shard b` };
    await expect(a!.rows("insert into tenants (id) values ($1)", [key])).rejects.toMatchObject(refusal);

    await ring.ask(key, "delete from tenants where id = $1", [key]);
    expect(await agentCommand(a!, "recover", key, "--yes")).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/items +6/),
    });
    await ring.atRest();
    expect(await ring.ask(key, "select count(*)::int from items where tenant_id = $1", [key])).toMatchObject({
      shard: "b",
      body: [{ count: 6 }],
    });

    await ring.change("POST", "/rollback?force=true", { version: 1 });
    await ring.atRest();
    expect(await ring.rowsOf(...TABLES)).toEqual(before);
    expect(await ring.shards.b!.value("select count(*)::int from tenants")).toBe(0);
  });
});

test("a transaction of a moving tenant is waited for and carried over, and holds up no request", async () => {
  const ring = await startRing();
  await ring.create("a");
  await ring.add("b");
  await ring.atRest();
  const [moving, staying] = await ring.shards.a!.column("select id from tenants order by id limit 2");
  const [early, late, other] = await Promise.all([0, 1, 2].map(() => ring.shards.a!.pool.connect()));
  await early!.query(`begin; insert into orders (tenant_id, total) values (${moving}, 100)`);
  await other!.query(`begin; insert into orders (tenant_id) values (${staying})`);
  await ring.pin(moving, "b");
  await ring.obstacle(/an open transaction that has written to a moving tenant at shard a/);
  await late!.query(`begin; insert into orders (tenant_id, total) values (${moving}, 200)`);
  await early!.query("commit");
  await until("the copy has arrived", () =>
    ring.shards.b!.value(`select exists (select from orders where total = 100)`),
  );
  expect(
    await ring.ask(moving, `insert into orders (tenant_id, total) values (${moving}, 300)`),
  ).toMatchObject({ status: 200, shard: "a" });
  await late!.query("commit");
  await ring.atRest();
  await other!.query("commit");
  for (const client of [early, late, other]) client!.release();
  expect(
    await ring.shards.b!.column(`select total from orders where tenant_id = ${moving} order by 1`),
  ).toEqual([1, 2, 3, 100, 200, 300]);
});

test("so is one of a tenant that appears while the move waits for another", async () => {
  const ring = await startRing({ rows: "insert into tenants (id) values (1)" });
  const a = ring.shards.a!;
  await ring.create("a");
  await ring
    .change("PUT", "/shards/b", { url: (await ring.prepare("b")).spec.url, weight: 0 })
    .then(ring.atRest);
  const [first, second] = [await a.pool.connect(), await a.pool.connect()];
  await first.query("begin; insert into orders (tenant_id) values (1)");
  await ring.change("PATCH", "/pins", { pins: { 1: "b", 2: "b" } });
  await ring.obstacle(/an open transaction/);
  await second.query(
    "begin; insert into tenants (id) values (2); commit; begin; insert into orders (tenant_id) values (2)",
  );
  await until("it is leaving too", () =>
    a.value("select state = 'leaving' from ringway.keys where key = '2'"),
  );
  await first.query("commit");
  await second.query("select pg_sleep(1.5); commit");
  for (const client of [first, second]) client.release();
  await ring.atRest();
  expect(await ring.shards.b!.column("select tenant_id::int from orders order by 1")).toEqual([1, 2]);
});

test("a transaction with an old snapshot is logged during the copy, and refused after the move", async () => {
  const ring = await startRing();
  await ring.create("a");
  await ring.add("b");
  await ring.atRest();
  const key = await ring.shards.a!.value("select min(id) from tenants");
  const [blocker, during, after] = await Promise.all([0, 1, 2].map(() => ring.shards.a!.pool.connect()));
  for (const client of [during, after])
    await client!.query("begin isolation level repeatable read; select from orders");
  await blocker!.query(`begin; update tenants set name = 'x' where id = ${key}`);
  await ring.pin(key, "b");
  await ring.obstacle(/an open transaction/);
  await during!.query(`insert into orders (tenant_id, total) values (${key}, 100)`);
  await blocker!.query("commit");
  await until("the copy has arrived", () =>
    ring.shards.b!.value(`select exists (select from orders where tenant_id = ${key})`),
  );
  await during!.query("commit");
  await ring.atRest();
  await expect(
    after!.query(`insert into items (tenant_id, order_id) select ${key}, max(id) from orders`),
  ).rejects.toMatchObject({ code: "40001" });
  for (const client of [blocker, during, after]) client!.release(true);
  expect(await ring.shards.b!.column(`select total from orders where tenant_id = ${key} order by 1`)).toEqual(
    [1, 2, 3, 100],
  );
});

test.each([
  {
    what: "a row that collides",
    spoil:
      "insert into tenants (id) values (1000); insert into orders (id, tenant_id) select n, 1000 from generate_series(1, 120) n",
    cause: /unique constraint "orders_pkey".*collides with another tenant's/,
    mend: "delete from tenants where id = 1000",
  },
  {
    what: "a column that only one shard has",
    spoil: "alter table orders add note text",
    cause: /b has column orders.note text, and a has not/,
    mend: "alter table orders drop note",
  },
  {
    what: "a shared row that is missing",
    spoil: "delete from plans",
    cause: /tenants_plan_id_fkey/,
    mend: "insert into plans values (1)",
  },
  {
    what: "a table that is neither moved nor shared",
    spoil: "create table notes (id int)",
    cause: /table notes has no column tenant_id/,
    mend: "drop table notes",
  },
])("$what stops the move, which goes on once that is mended", async ({ spoil, cause, mend }) => {
  const ring = await startRing({ role: "trusted", settleMs: 60_000 });
  const before = await ring.rowsOf(...TABLES);
  await ring.create("a");
  const b = await ring.prepare("b");
  await b.rows(spoil);
  await ring.add("b");
  await ring.obstacle(cause);
  expect(await ring.shards.a!.value("select count(*)::int from items")).toBe(240);
  await b.rows(mend);
  await ring.settled();
  await until("the old copies are gone", async () => (await ring.rowsOf(...TABLES)).length === before.length);
  expect(await ring.rowsOf(...TABLES)).toEqual(before);
});

test("a migration during a move stops it, and a table that is added later moves too", async () => {
  const ring = await startRing();
  await ring.create("a");
  const [a, b] = [ring.shards.a!, await ring.prepare("b")];
  const blocker = await a.pool.connect();
  await blocker.query("begin; update orders set total = total");
  await ring.add("b");
  await ring.obstacle(/an open transaction/);
  const migration = "create table notes (id serial primary key, tenant_id bigint not null, body text)";
  await a.rows(`${migration}; insert into notes (tenant_id) select id from tenants`);
  await blocker.query("commit");
  blocker.release();
  await ring.obstacle(/schema changed during the move|a has table notes/);
  expect(await b.value("select count(*)::int from tenants where ringway.holds(id)")).toBe(0);

  await b.rows(`${migration}; select nextval('notes_id_seq')`);
  await ring.atRest();
  for (const { column } of [a, b])
    expect(await column("select tenant_id from notes order by 1")).toEqual(
      await column("select id from tenants order by 1"),
    );
  expect(await b.value("insert into notes (tenant_id) select min(id) from tenants returning id")).toBe(
    100_000_001,
  );
  await ring.verify();
  expect((await ring.status()).warnings).toEqual([
    expect.stringContaining("b: sequence public.notes_id_seq gave out ids up to 1 before"),
  ]);
});

test("an abort leaves no copy in the live tables, and the tenants where they were", async () => {
  const ring = await startRing({ role: "trusted" });
  const before = await ring.rowsOf(...TABLES);
  await ring.create("a");
  const b = await ring.prepare("b");
  const blocker = await b.pool.connect();
  await blocker.query("begin; lock items in share mode");
  await ring.add("b");
  await until("a part has arrived", () => b.value("select exists (select from orders)"));
  await ring.change("POST", "/abort");
  await blocker.query("commit");
  blocker.release();
  await ring.atRest();
  expect(await ring.rowsOf(...TABLES)).toEqual(before);
  expect(await ring.verify()).toMatchObject(CLEAN);
});

test("a row that refers to another tenant's stops the move of either", async () => {
  const ring = await startRing();
  await ring.create("a");
  await ring.add("b");
  await ring.atRest();
  const a = ring.shards.a!;
  const [child, parent] = await a.column("select id from tenants order by id limit 2");
  await a.rows(
    `insert into items (tenant_id, order_id) select ${child}, min(id) from orders where tenant_id = ${parent}`,
  );
  const before = await ring.rowsOf(...TABLES);
  for (const key of [parent, child]) {
    await ring.pin(key, "b");
    await ring.obstacle(/items_order_id_fkey.*ringway pin abort/);
    await ring.change("POST", `/pins/${key}/abort`);
    await ring.atRest();
  }
  expect(await ring.rowsOf(...TABLES)).toEqual(before);
});

test("hand-placed tenants stay through pins, and one that is on the wrong shard is found and moved", async () => {
  const ring = await startRing({ rows: "insert into tenants (id) values (1), (2), (3), (4), (5), (6)" });
  await ring.prepare("b", { before: "insert into tenants (id) values (7), (8), (9), (10), (11), (12)" });
  await ring.create("a", "b");
  for (let key = 1; key <= 12; key++)
    expect((await ring.ask(key, `select from tenants where id = ${key}`)).body).toHaveLength(1);
  await ring.atRest();
  for (const key of [1, 7]) await ring.pin(key, "b").then(ring.settled);
  await ring.add("c");
  await ring.atRest();
  expect(await ring.shards.b!.column("select id::int from tenants where id in (1, 7) order by 1")).toEqual([
    1, 7,
  ]);
  expect(await ring.verify()).toMatchObject({ ...CLEAN, records: 12 });
});

test("a rollback that removes shards and pins at once ends", async () => {
  const ring = await startRing();
  const before = await ring.rowsOf(...TABLES);
  await ring.create("a");
  for (const id of "bc") await ring.add(id).then(ring.settled);
  await ring.change("PATCH", "/pins", {
    pins: Object.fromEntries(KEYS.slice(0, 18).map((key) => [key, "abc"[key % 3]])),
  });
  await ring.settled();
  await ring.change("POST", "/rollback?force=true", { version: 1 });
  await ring.atRest();
  expect(await ring.rowsOf(...TABLES)).toEqual(before);
  await expectAtOwners(ring);
});

test("a table that loses its key column takes writes again, and a recovery does not drop a renamed column", async () => {
  const ring = await startRing();
  const a = ring.shards.a!;
  await ring.create("a");
  await ring.add("b").then(ring.atRest);
  await a.rows("alter table items rename note to remark");
  const key = await ring.shards.b!.value("select min(id) from tenants");
  expect((await agentCommand(a, "recover", key, "--yes")).stderr).toContain("items.note");
  await a.rows("alter table items drop tenant_id");
  await until("it takes writes", () => a.rows("update items set remark = ''").catch(() => false));
  expect((await ring.verify()).unreachable).toMatchObject([
    { error: expect.stringContaining("items has no column") },
  ]);
});

test("reading the keys of old rows holds up no tenant while it waits for one", async () => {
  let open: PoolClient;
  const ring = await startRing({
    async onSetUp({ pool }) {
      open = await pool.connect();
      await open.query("begin; update orders set total = 0 where tenant_id = 20");
    },
  });
  const a = ring.shards.a!;
  await until("some keys are listed", () => a.value("select count(*) > 0 from ringway.keys"));
  await a.rows("set local lock_timeout = 2000; update orders set total = 0 where tenant_id <> 20");
  await open.query("rollback").then(() => open.release());
  await until("all keys are listed", () => a.value("select count(*) = 40 from ringway.keys"));
});

test("a sequence skips the ids that arrive from before the id blocks", async () => {
  const ring = await startRing({ rows: "" });
  await ring.prepare("b", {
    before:
      "insert into tenants (id) values (1); insert into orders (tenant_id) select 1 from generate_series(1, 5)",
  });
  await ring.create("b");
  await ring.add("a").then(ring.settled);
  await ring.pin(1, "a").then(ring.settled);
  expect(await ring.shards.a!.value("insert into orders (tenant_id) values (1) returning id")).toBe("6");
});

test("two shards with one id block are refused, and so are replicas", async () => {
  const ring = await startRing();
  await ring.create("a");
  await ring.prepare("b", { idBlock: 0 });
  await expect(ring.add("b")).rejects.toThrow(/id block 0, as shard a has/);
  await agentCommand(ring.shards.b!, "setup", "--id-block", "1", "--yes");
  await ring.add("b").then(ring.settled);
  const { spec } = (await ring.admin("GET", "")).body;
  await expect(
    ring.change("PUT", "?force=true", { ...spec, replicas: 2, shardsReplicate: true }),
  ).rejects.toThrow(/set replicas to 1/);
});
