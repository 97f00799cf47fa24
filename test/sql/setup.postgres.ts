import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ringway } from "../cli/run.ts";
import { type PostgresServer, postgresProgram, startPostgres } from "../support/postgres/server.ts";
import { agentCommand, SHOP, SHOP_RULES, shopRows } from "../support/postgres/shards.ts";
import { until } from "../support/stack.ts";

let server: PostgresServer;
beforeAll(async () => {
  server = await startPostgres({ fsync: "off" });
});
afterAll(() => server.stop());

const setUp = (database, ...more) => agentCommand(database, "setup", ...SHOP_RULES, "--yes", ...more);
async function dump({ url }, ...options) {
  const { stdout } = await promisify(execFile)(postgresProgram("pg_dump"), [...options, url]);
  return stdout.replace(/^\\(un)?restrict .*/gm, "");
}

test("check and a setup without consent change nothing, and remove takes all of a setup out", async () => {
  const database = await server.createDatabase(SHOP + shopRows(3));
  const before = await dump(database);
  expect(await agentCommand(database, "check", ...SHOP_RULES)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/tenants +moved +id\n.*plans +shared/s),
  });
  expect(await agentCommand(database, "setup", ...SHOP_RULES, "--id-block", "0")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("create or replace trigger"),
  });
  expect(await dump(database)).toBe(before);
  for (const _ of "12") expect(await setUp(database, "--id-block", "0")).toMatchObject({ code: 0 });
  expect(await database.value("select ringway.holds(1)")).toBe(true);
  expect(await agentCommand(database, "remove", "--yes")).toMatchObject({ code: 0 });
  expect(await dump(database)).toBe(before);
});

test.each([
  ["create table notes (id int primary key)", /notes has no column tenant_id.*--shared/],
  ["create table notes (tenant_id int)", /notes has no primary key/],
  ["create table notes (id int primary key, tenant_id float8)", /of type double precision/],
  [
    "alter table orders add partner_id bigint references tenants",
    /orders_partner_id_fkey leads from orders \(partner_id\) to another tenant/,
  ],
  [
    "update items set order_id = (select min(id) from orders where tenant_id = 2) where tenant_id = 1",
    /items_order_id_fkey leads from a row of items with the key "1" to one of tenant "2"/,
  ],
  ["alter table plans add made_by bigint references tenants", /from plans, which stays, to tenants/],
  ["revoke delete on orders from owner", /orders needs the privilege delete/],
  ["alter table orders enable row level security, force row level security", /orders forces row security/],
  ["create table old_orders (primary key (id)) inherits (orders)", /uses inheritance/],
  ["create rule never as on delete to items do instead nothing", /items has rules/],
  ['alter table plans rename to "Plans"', /no table plans. Did you mean Plans\?/],
])("after `%s`, check and setup refuse", async (change, cause) => {
  const database = await server.createDatabase(`${SHOP + shopRows(2)}; ${change}`);
  for (const answer of [
    await agentCommand(database, "check", ...SHOP_RULES),
    await setUp(database, "--id-block", "0"),
  ])
    expect(answer).toMatchObject({ code: 1, stdout: expect.stringMatching(cause) });
  expect(await database.value("select to_regnamespace('ringway')")).toBeNull();
});

test("a role that does not own the tables is refused, and one that only writes to them meets the fence", async () => {
  const database = await server.createDatabase(SHOP + shopRows(2));
  await server.admin.query("create role application login");
  await database.rows(
    "grant all on all tables in schema public to application; grant all on all sequences in schema public to application",
  );
  const url = database.url.replace("owner@", "application@");
  expect((await agentCommand({ url }, "check", ...SHOP_RULES)).stdout).toMatch(
    /belongs to the role owner.*GRANT CREATE ON DATABASE/s,
  );
  await setUp(database, "--id-block", "0");
  await database.rows("insert into ringway.keys (key, state) values ('2', 'left')");
  const psql = (sql) => promisify(execFile)(postgresProgram("psql"), ["-At", url, "-c", sql]);
  expect(
    (
      await psql(
        "update orders set total = 9 where tenant_id = 1; select ringway.holds(1), ringway.holds('2')",
      )
    ).stdout,
  ).toContain("t|f");
  await expect(psql("delete from orders where tenant_id = 2")).rejects.toThrow(/tenant "2" has moved/);
  await expect(psql("update orders set tenant_id = 2 where tenant_id = 1")).rejects.toThrow(
    /tenant "2" has moved/,
  );
  await expect(psql("select * from ringway.state")).rejects.toThrow(/permission denied/);
});

test("a session in the replica role meets the fence too", async () => {
  const database = await server.createDatabase(SHOP + shopRows(2), "trusted");
  await setUp(database, "--id-block", "0");
  await database.rows("insert into ringway.keys (key, state) values ('2', 'left')");
  const deleting = database.rows("set local session_replication_role = replica; delete from orders");
  await expect(deleting).rejects.toMatchObject({ code: "RW001" });
});

test("check warns of what would slow or stop a move", async () => {
  const database = await server.createDatabase(
    `${SHOP}; create table users (id int primary key, tenant_id int, email text unique); insert into users values (1)`,
  );
  const { code, stdout } = await agentCommand(database, "check", ...SHOP_RULES, "--json");
  expect([code, JSON.parse(stdout).warnings]).toEqual([
    0,
    [
      expect.stringContaining("users has no index"),
      expect.stringContaining("users_email_key"),
      expect.stringContaining("tenant_id is null"),
    ],
  ]);
});

test("an id block fits the narrowest column that holds the id, and cannot go back", async () => {
  const database = await server.createDatabase(`${SHOP}; alter table items alter order_id type int`);
  expect((await setUp(database)).stdout).toContain("--id-block");
  expect((await setUp(database, "--id-block", "21")).stdout).toContain("only the id blocks 0 to 20");
  await setUp(database, "--id-block", "2");
  await database.rows(shopRows(1));
  expect(
    await database.rows("select tenant_id, min(order_id) as order_id, min(id) as id from items group by 1"),
  ).toEqual([{ tenant_id: "20000000000001", order_id: 200_000_001, id: "20000000000001" }]);
  expect((await setUp(database, "--id-block", "1")).stdout).toContain("which is in id block 2");
});

test("a sequence that only code draws on gets the block too, unless it is shared", async () => {
  const database = await server.createDatabase(
    `${SHOP}; create sequence hibernate_sequence; create sequence tickets; create table notes (id int primary key, tenant_id bigint)`,
  );
  expect((await setUp(database, "--shared", "tickets", "--id-block", "2")).stdout).toContain(
    "public.hibernate_sequence belongs to no column",
  );
  expect(
    await database.value("select array[nextval('hibernate_sequence'), nextval('tickets')]::int[]"),
  ).toEqual([200_000_001, 1]);
});

test("a dump of one shard's schema makes another, with an id of its own", async () => {
  const first = await server.createDatabase(SHOP + shopRows(2));
  await setUp(first, "--id-block", "3");
  const second = await server.createDatabase(
    `${await dump(first, "--schema-only")}; reset search_path; insert into public.plans values (1)`,
  );
  expect(await setUp(second, "--id-block", "1")).toMatchObject({ code: 0 });
  expect(await second.value("insert into tenants default values returning id")).toBe("10000000000001");
  expect(await second.value("select id from ringway.shard")).not.toBe(
    await first.value("select id from ringway.shard"),
  );
});

test("setup lets writes through while it waits for a long transaction", async () => {
  const database = await server.createDatabase(SHOP + shopRows(2));
  const long = await database.pool.connect();
  await long.query("begin; update items set note = '' where tenant_id = 1");
  const setting = setUp(database, "--id-block", "0");
  await until("it has got to that table", () =>
    database.value("select count(*) = 2 from pg_trigger where tgname = 'RINGWAY_FENCE'"),
  );
  for (let i = 0; i < 20; i++) await database.rows("update items set note = 'x' where tenant_id = 2");
  await long.query("commit");
  long.release();
  expect(await setting).toMatchObject({ code: 0 });
});

test("a transaction may write to more tenants than the server has locks", async () => {
  const database = await server.createDatabase(SHOP);
  await setUp(database, "--id-block", "0");
  await database.rows("insert into tenants (name) select n from generate_series(1, 40000) n");
  expect(await database.value("select count(*)::int from ringway.keys")).toBe(40_000);
});

test.each([
  [{}, /DATABASE_URL must name/],
  [{ RINGWAY_SHARD_TOKEN: "secret" }, /64 lower-case hex digits/],
  [{ isReachable: true }, /not set up/],
])("run says what it lacks: %j", async ({ isReachable, ...given }, cause) => {
  const env = {
    RINGWAY_SHARD_TOKEN: "a".repeat(64),
    DATABASE_URL: isReachable ? (await server.createDatabase()).url : "",
    ...given,
  };
  expect(
    await ringway("agent run --ring r --id a --port 0 --upstream http://127.0.0.1:1", { env }),
  ).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
});
