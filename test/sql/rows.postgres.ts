import { describe, expect, test } from "vitest";
import { type TableRing, useRings } from "../support/postgres/shards.ts";
import { until } from "../support/stack.ts";

const startRing = useRings();

const SCHEMA = `
create schema "odd ""one";
create type mood as enum ('sad', 'it''s ok');
create type pair as (n int, t text);
create domain short as varchar(20) check (value <> '');
create table "odd ""one"."Kinds; drop" (
  "Tenant Key" short not null, "i'd" bigint generated always as identity, at timestamptz not null default '2020-01-02 03:04:05.678901+05:30',
  big bigint, exact numeric, real float8, small float4, span interval, day date, cash money, bytes bytea, doc jsonb, raw json, page xml,
  list text[], grid int[], mood mood, moods mood[], pair pair, address inet, padded char(4), bits varbit, during tstzrange, words tsvector,
  "dou$$bled" numeric generated always as (exact * 2) stored, primary key ("Tenant Key", "i'd", at));
create table events (id bigserial, "Tenant Key" text not null, day date not null, note text, primary key (id, day)) partition by range (day);
create table events_old partition of events for values from (minvalue) to ('2020-01-01');
create table events_new partition of events default;
create table folders (id serial primary key, "Tenant Key" text not null, parent_id int references folders on delete cascade,
  place int, unique ("Tenant Key", place));
create table labels (id serial primary key, "Tenant Key" text not null, place int,
  foreign key ("Tenant Key", place) references folders ("Tenant Key", place) on delete cascade on update cascade);
create table teams (id serial primary key, "Tenant Key" text not null, lead_id int);
create table people (id serial primary key, "Tenant Key" text not null, team_id int not null references teams deferrable initially deferred);
alter table teams add foreign key (lead_id) references people;
create table fired (what text);
create function fire() returns trigger language plpgsql as $$
  begin insert into public.fired values (tg_table_name || ' ' || tg_op); return coalesce(new, old); end $$;
create trigger fire after insert or update or delete on folders for each row execute function fire();
create trigger fire before insert or update or delete on events for each row execute function fire();
create trigger fire after insert or update or delete on people execute function fire();
create trigger fire after insert or update or delete on teams for each row execute function fire();
alter table teams enable always trigger fire;
do $$ begin execute format('alter database %I set datestyle = ''SQL, DMY''; alter database %I set extra_float_digits = -3;
  alter database %I set intervalstyle = sql_standard; alter database %I set bytea_output = escape',
  current_database(), current_database(), current_database(), current_database()); end $$;`;

const KINDS = '"odd ""one"."Kinds; drop"';
const TABLES = [KINDS, "events", "folders", "labels", "teams", "people"];
const KEY = String.raw`o'\"é,{}`;
const RULES = ["--key-column", "Tenant Key", "--shared", "fired"];
const key = `'${KEY.replace("'", "''")}'`;

const rowsFor = (tenant: string, many: number) => String.raw`
insert into ${KINDS} ("Tenant Key", big, exact, real, small, span, day, cash, bytes, doc, raw, page, list, grid, mood, moods, pair, address, padded, bits, during, words)
values (${tenant}, 9223372036854775807, 0.1000000000000000000000000000001, 0.1::float8 + 0.2, 1e-45, '-1 year +2 days -00:00:00.000001', '0044-03-15 BC', 12.34,
    '\x005c0a0d09ff', '{"n": 12345678901234567890.10, "s": "\\ \t \n 𝄞"}', '{"a":1,  "a":"\u0000"}', '<a/>x', array['', null, 'NULL', E'a\tb\\.\n'], '[0:1][2:3]={{1,2},{3,null}}',
    'it''s ok', '{sad}', (null, null), '10.0.0.1', 'a', B'001', '[2020-01-01,)', 'a:1 b'),
  (${tenant}, null, 'NaN', '-0', 'infinity', null, 'infinity', null, '', 'null', null, null, '{}', null, null, null, null, null, null, null, 'empty', null);
insert into events ("Tenant Key", day, note) select ${tenant}, '2019-12-01'::date + n, E'\\.' from generate_series(1, ${many}) n;
insert into folders ("Tenant Key", place) select ${tenant}, n + (select count(*) from folders) from generate_series(1, ${many}) n;
update folders f set parent_id = (select max(id) from folders where "Tenant Key" = ${tenant}) where "Tenant Key" = ${tenant} and id % 2 = 0;
insert into labels ("Tenant Key", place) select "Tenant Key", place from folders where "Tenant Key" = ${tenant} and id = 3;
with team as (insert into teams ("Tenant Key") values (${tenant}) returning id) insert into people ("Tenant Key", team_id) select ${tenant}, id from team;
update teams t set lead_id = (select min(id) from people where team_id = t.id) where "Tenant Key" = ${tenant};`;

async function exactRows(ring: TableRing) {
  const query = `set local datestyle = iso; set local extra_float_digits = 3; set local intervalstyle = postgres; set local bytea_output = hex;
    ${TABLES.map((table) => `select t::text from ${table} t`).join(" union all ")}`;
  return (await Promise.all(Object.values(ring.shards).map(({ column }) => column(query)))).map((rows) =>
    rows.sort(),
  );
}

describe.each(["owner", "trusted"] as const)("as the role %s", (role) => {
  async function startPinned(many: number) {
    const ring = await startRing({
      role,
      schema: SCHEMA,
      rules: RULES,
      rows: rowsFor(key, many) + rowsFor("'stays'", 2),
    });
    await ring.create("a");
    await ring.prepare("b");
    await ring.change("PUT", "/shards/b", { url: ring.shards.b!.spec.url, weight: 0 }).then(ring.settled);
    await ring.shards.a!.rows("delete from fired");
    await ring.verify();
    return ring;
  }

  test("every kind of value, name and table arrives exact, there and back, and fires no trigger", async () => {
    const ring = await startPinned(2_500);
    const [before] = await exactRows(ring);
    await ring.pin(KEY, "b").then(ring.atRest);
    const [stayed, moved] = await exactRows(ring);
    expect([...stayed!, ...moved!].sort()).toEqual(before);
    expect(moved).toHaveLength(5_005);
    await ring.pin(KEY, "a").then(ring.atRest);
    expect(await exactRows(ring)).toEqual([before, []]);
    expect(await ring.rowsOf("fired")).toEqual([]);
    await ring.shards.b!.rows(`insert into teams ("Tenant Key") values ('new')`);
    expect(await ring.rowsOf("fired")).toEqual(['("teams INSERT")']);
  });

  test.each([
    [
      "a parent with a new id, whose children refer to another column",
      "update folders set id = 1003 where id = 3",
    ],
    ["new rows", rowsFor(key, 5)],
    [
      "updates",
      `update ${KINDS} set real = real / 3, at = at + '1 microsecond' where "Tenant Key" = ${key}; update events set day = day + 400 where "Tenant Key" = ${key}`,
    ],
    ["a cascade", `delete from folders where id = (select max(id) from folders where "Tenant Key" = ${key})`],
    [
      "a parent that is replaced",
      `update folders set parent_id = 1 where parent_id = 6; delete from folders where id = 6`,
    ],
    [
      "unique values that swap",
      "update folders set place = -place where id in (5, 6); update folders set place = 11 + place where id in (5, 6)",
    ],
    [
      "rows that change tenants",
      `update events set "Tenant Key" = case "Tenant Key" when 'stays' then ${key} else 'stays' end where id % 2 = 0`,
    ],
  ])("changes during the copy arrive too: %s", async (_, change) => {
    const ring = await startPinned(6);
    const { a, b } = ring.shards;
    // The first holds the copy back until the second has written, which then holds the pause back.
    const [first, second] = [await a!.pool.connect(), await a!.pool.connect()];
    await first.query(`begin; update teams set lead_id = lead_id where "Tenant Key" = ${key}`);
    await ring.pin(KEY, "b");
    await ring.obstacle(/an open transaction/);
    await second.query(`begin; update people set team_id = team_id where "Tenant Key" = ${key}`);
    await first.query("commit");
    await until("the copy is whole", () =>
      b!.value("select exists (select from ringway.state where name = 'copy' and value like '%cursor%')"),
    );
    await a!.rows(change);
    const [expected] = await exactRows(ring);
    await second.query("delete from fired; commit");
    for (const client of [first, second]) client.release();
    await ring.atRest();
    const [stayed, moved] = await exactRows(ring);
    expect([...stayed!, ...moved!].sort()).toEqual(expected);
    expect(moved!.filter((row: string) => row.includes("stays"))).toEqual([]);
    expect(await ring.rowsOf("fired")).toEqual([]);
  });
});

test.each([
  ["create domain own as numeric(10, 2)", "create domain own as numeric(10, 0)"],
  [
    "create type place as (city text, zip text); create domain own as place[]",
    "create type place as (zip text, city text); create domain own as place[]",
  ],
])("a type with one name and two meanings stops the move: %s", async (...definitions) => {
  const [first, second] = definitions.map(
    (types) => `${types}; create table things (tenant_id int primary key, value own)`,
  );
  const ring = await startRing({ schema: "", rules: ["--key-column", "tenant_id"], rows: first });
  await ring.create("a");
  await ring.prepare("b", { before: second });
  await ring.add("b");
  await ring.obstacle(/the schemas differ: a has column things.value/);
});
