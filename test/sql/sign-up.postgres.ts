import { expect, test } from "vitest";
import { type RingOptions, type TableRing, useRings } from "../support/postgres/shards.ts";
import { until } from "../support/stack.ts";

const startRing = useRings();
const CLEAN = { found: 0, unreachable: [], unmended: [] };
const SIGN_UP = `with made as (insert into tenants (name) values ('new') returning id)
  insert into orders (tenant_id) select id from made returning tenant_id as id`;

async function startThree(options: RingOptions = {}) {
  const ring = await startRing({ rows: "", ...options });
  for (const id of "bc") await ring.prepare(id);
  await ring.create("a", "b", "c");
  return ring;
}

async function keyOf(ring: TableRing, shard: string, from = 1_000) {
  const keys = Array.from({ length: 50 }, (_, i) => from + i);
  return keys[(await ring.ownerOf(keys)).indexOf(shard)]!;
}

const ordersOf = (ring: TableRing, key: unknown) =>
  ring.ask(key, "select total from orders where tenant_id = $1 order by 1", [key]);

test("the request after a sign-up finds the tenant, also while shards come and go, and each ends at its owner", async () => {
  const ring = await startThree({ agents: 2 });
  const made: string[] = [];
  const faults: unknown[] = [];
  let isRunning = true;
  const clients = [0, 1, 2].map(async () => {
    while (isRunning) {
      const answer = await ring.signUp(SIGN_UP);
      const id = (answer.body as { id: string }[])[0]?.id;
      if (!id) {
        faults.push(answer);
        continue;
      }
      made.push(id);
      const next = await ring.ask(
        id,
        "update orders set total = total + 1 where tenant_id = $1 returning total",
        [id],
      );
      if (JSON.stringify(next.body) !== '[{"total":1}]') faults.push([id, next]);
    }
  });
  await until("some have signed up", () => made.length + faults.length > 20);
  await ring.add("d").then(ring.settled);
  await ring.change("DELETE", "/shards/a?force=true").then(ring.settled);
  isRunning = false;
  await Promise.all(clients);
  await ring.atRest();

  expect(faults).toEqual([]);
  const owners = await ring.ownerOf(made);
  for (const { id, column } of Object.values(ring.shards))
    expect((await column("select tenant_id from orders where total = 1")).sort()).toEqual(
      made.filter((_, i) => owners[i] === id).sort(),
    );
  expect(await ring.verify()).toMatchObject({ ...CLEAN, records: 2 * made.length });
});

test("a tenant that a job makes stays where it is while the job works on it, and is served from there", async () => {
  const ring = await startThree({ settleMs: 2_000 });
  const { a, b } = ring.shards;
  const key = await keyOf(ring, "b");
  await a!.rows(
    `insert into tenants (id) values (${key}); insert into orders (tenant_id, total) values (${key}, 1)`,
  );
  await until("it is found", async () => ((await ordersOf(ring, key)).body as []).length > 0);
  await a!.rows(`insert into orders (tenant_id, total) values (${key}, 2)`);
  expect(await ordersOf(ring, key)).toMatchObject({ shard: "a", body: [{ total: 1 }, { total: 2 }] });
  await expect(b!.rows(`insert into tenants (id) values (${key})`)).rejects.toMatchObject({ code: "RW001" });
  expect(await ring.verify()).toMatchObject(CLEAN);

  await ring.atRest();
  expect(await ordersOf(ring, key)).toMatchObject({ shard: "b", body: [{ total: 1 }, { total: 2 }] });
  await expect(a!.rows(`insert into tenants (id) values (${key})`)).rejects.toMatchObject({ code: "RW001" });
});

test("a guest is still found when its key moves on, and is at home when the key comes to its host", async () => {
  const ring = await startThree({ settleMs: 60_000 });
  const key = await keyOf(ring, "b");
  await ring.shards.a!.rows(
    `insert into tenants (id) values (${key}); insert into orders (tenant_id) values (${key})`,
  );
  await until("it is found", async () => ((await ordersOf(ring, key)).body as []).length > 0);
  for (const shard of "cab") {
    await ring.pin(key, shard).then(ring.settled);
    expect(await ordersOf(ring, key)).toMatchObject({
      shard: shard === "b" ? "b" : "a",
      body: [{ total: 0 }],
    });
  }
});

test("a sign-up under an id that another shard has is refused and reported, and overwrites neither", async () => {
  const ring = await startThree();
  const key = await keyOf(ring, "b");
  await ring.ask(key, `insert into tenants (id, name) values (${key}, 'first')`);
  const signUp = () => ring.signUp(`insert into tenants (id, name) values (${key}, 'second')`);
  // The router may pick the holder itself, where the primary key says no.
  const refused = await until("another shard takes the sign-up", () =>
    signUp().then((answer) => answer.status !== 500 && answer),
  );
  expect(refused).toMatchObject({ status: 409, body: { code: "tenant_exists" } });
  expect(await ring.rowsOf("tenants")).toEqual([`(${key},1,first)`, `(${key},1,second)`]);
  expect((await ring.ask(key, `select name from tenants where id = ${key}`)).body).toEqual([
    { name: "first" },
  ]);

  const { findings, unmended } = await ring.verify();
  expect(findings).toMatchObject([{ problem: "misplaced", key: `${key}`, id: "tenants" }]);
  const { shard } = findings[0]!;
  expect(unmended).toEqual([{ shard, error: expect.stringContaining(`--abandon ${shard}`) }]);
  expect((await ring.status()).warnings.join()).toContain(
    `misplaced rows for tenants that other shards hold, such as "${key}"`,
  );
  await ring.pin(key, shard);
  await ring.obstacle(/which the move would overwrite/);
  await ring.change("POST", `/pins/${key}/abort`);
  expect((await ring.verify(true, { rehome: [shard] })).unmended).toHaveLength(1);
  expect(await ring.rowsOf("tenants")).toHaveLength(2);

  expect(await ring.verify(true, { abandon: [shard] })).toMatchObject({ found: 1, unmended: [] });
  await ring.atRest();
  expect(await ring.rowsOf("tenants")).toEqual([`(${key},1,first)`]);
  expect(await ring.shards[shard]!.column("select cells ->> 'name' from ringway.archive")).toEqual([
    "second",
  ]);
});

test("the id of a tenant that was deleted can sign up anywhere", async () => {
  const ring = await startThree();
  const key = await keyOf(ring, "b");
  await ring.ask(key, `insert into tenants (id) values (${key})`);
  await ring.atRest();
  await ring.ask(key, `delete from tenants where id = ${key}`);
  await ring.shards.a!.rows(`insert into tenants (id, name) values (${key}, 'again')`);
  await ring.atRest();
  expect(await ring.shards.b!.column("select name from tenants")).toEqual(["again"]);
});

test("verify finds rows that came in with the fence off, and can move them to their holder", async () => {
  const ring = await startThree();
  const key = await keyOf(ring, "b");
  const { a, b } = ring.shards;
  await a!.rows(
    `alter table tenants disable trigger user; insert into tenants (id) values (${key}); alter table tenants enable trigger user`,
  );
  await until("it has gone home", () => b!.value(`select ringway.holds(${key})`));
  await ring.atRest();
  await a!.rows(
    `alter table tenants disable trigger user; insert into tenants (id) values (${key}); alter table tenants enable trigger user`,
  );
  expect((await ring.verify()).findings).toMatchObject([{ shard: "a", key: `${key}` }]);
  await b!.rows("delete from tenants");
  expect(await ring.verify(true, { rehome: ["a"] })).toMatchObject({ found: 1, unmended: [] });
  await ring.atRest();
  expect(await b!.column("select id::int from tenants")).toEqual([key]);
});

test("a guest that collides at its home is still served, is reported, and holds up no other", async () => {
  const ring = await startThree();
  const { a, b } = ring.shards;
  const [own, stuck, other] = [
    await keyOf(ring, "b"),
    await keyOf(ring, "b", 2_000),
    await keyOf(ring, "b", 3_000),
  ];
  await b!.rows(
    `insert into tenants (id) values (${own}); insert into orders (id, tenant_id) values (1, ${own})`,
  );
  await a!.rows(
    `insert into tenants (id) values (${stuck}), (${other}); insert into orders (id, tenant_id) values (1, ${stuck})`,
  );
  await until("the other has gone home", () => b!.value(`select ringway.holds(${other})`), 50_000);
  await until("it is reported", () =>
    ring.log.some((line) => /fetching new tenants from shard a fails.*orders_pkey/.test(line)),
  );
  expect(await ordersOf(ring, stuck)).toMatchObject({ shard: "a", body: [{ total: 0 }] });
});

test("a move gets through requests that each make a tenant of their own", async () => {
  const ring = await startRing({ rows: "" });
  await ring.create("a");
  const answers: number[] = [];
  let [made, isRunning] = [0, true];
  const clients = [0, 1, 2, 3, 4, 5].map(async () => {
    while (isRunning)
      answers.push(
        (await ring.ask(++made, `insert into tenants (id) select ${made} from pg_sleep(0.01)`)).status,
      );
  });
  await ring.add("b").then(ring.settled);
  isRunning = false;
  await Promise.all(clients).then(ring.atRest);
  expect([[...new Set(answers)], await ring.verify()]).toMatchObject([[200], { ...CLEAN, records: made }]);
});

test("a guest outlives its home, if that is abandoned", async () => {
  const ring = await startThree({ settleMs: 60_000 });
  const keys = Array.from({ length: 30 }, (_, i) => i + 1);
  const owners = await ring.ownerOf(keys);
  const guests = keys.filter((_, i) => owners[i] === "c");
  await ring.shards.a!.rows(
    `insert into tenants (id) select unnest('{${guests}}'::int[]); insert into orders (tenant_id) select id from tenants`,
  );
  await until("they are found", async () => ((await ordersOf(ring, guests[0])).body as []).length > 0);
  await ring.shards.c!.stop();
  await ring.change("DELETE", "/shards/c?force=true&abandon=c").then(ring.settled).then(ring.routed);
  for (const key of guests)
    expect(await ordersOf(ring, key)).toMatchObject({ shard: "a", body: [{ total: 0 }] });
});

test("and if its home loses its database", async () => {
  const ring = await startThree({ settleMs: 60_000 });
  const key = await keyOf(ring, "b");
  await ring.shards.a!.rows(
    `insert into tenants (id) values (${key}); insert into orders (tenant_id) values (${key})`,
  );
  await until("it is found", async () => ((await ordersOf(ring, key)).body as []).length > 0);
  await ring.shards.b!.rows(
    "update ringway.shard set revision = 0; delete from ringway.state; delete from ringway.keys",
  );
  expect(await ring.verify(true, { abandon: ["b"] })).toMatchObject({ unreachable: [] });
  expect(await ordersOf(ring, key)).toMatchObject({ shard: "a", body: [{ total: 0 }] });
});
