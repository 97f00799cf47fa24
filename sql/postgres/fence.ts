// The SQL that `agent setup` installs. docs/formats.md explains the tables.
import { sha256 } from "@noble/hashes/sha2";
import { bytesToHex } from "@noble/hashes/utils";
import type { Column } from "../schema.ts";
import { identifier, literal, TEXT_SETTINGS } from "./connection.ts";
import { KEY_LOCKS, LOCKS, OTHER_LOCKS } from "./locks.ts";

export const FORMAT = 1;
/**
 * One for ordinary sessions, and one for those in the replica role, such as a restore's. Triggers fire in the
 * order of their names: in capitals these come before a foreign key's, whose error would mislead.
 */
export const TRIGGERS = { origin: "RINGWAY_FENCE", replica: "RINGWAY_FENCE_REPLICA" };
/** Of `pg_trigger g`. */
export const IS_FENCE = `g.tgname in ('${TRIGGERS.origin}', '${TRIGGERS.replica}')`;
/**
 * In a transaction, `ringway.passed` is `=KEY` once that key needs no further look, and `!KEY` once it is locked.
 * A session with this value passes the fence.
 */
export const COPYING = "copying";

const TABLES = `create schema if not exists ringway;

create table if not exists ringway.shard (
  is_only boolean primary key default true check (is_only),
  id uuid not null default gen_random_uuid(),
  format integer not null,
  rules jsonb not null,
  id_block integer,
  revision bigint not null default 0
);
create table if not exists ringway.state (name text primary key, value text, revision bigint not null);
create index if not exists state_revision on ringway.state (revision);
create table if not exists ringway.agents (id text primary key, seen_at timestamptz not null, report jsonb not null);
create table if not exists ringway.sequences (
  name text primary key,
  settings text not null,
  early bigint not null,
  set_at timestamptz not null default now()
);

create table if not exists ringway.keys (
  key text collate "C" primary key,
  state text not null default 'new',
  hash bigint,
  place bigint,
  shard text,
  made_at timestamptz,
  changed_at timestamptz not null default clock_timestamp()
);
create index if not exists keys_state on ringway.keys (state, hash);
create index if not exists keys_place on ringway.keys (place) where state = 'leaving';
create index if not exists keys_made on ringway.keys (made_at) where made_at is not null;

create table if not exists ringway.changes (
  key text collate "C" not null,
  relation oid not null,
  row_key text[],
  xid xid8 not null default pg_current_xact_id(),
  made_at timestamptz not null default clock_timestamp()
);
alter table ringway.changes replica identity full;
create index if not exists changes_xid on ringway.changes (xid);

create table if not exists ringway.archive (
  left_at timestamptz not null,
  id bigserial,
  key text collate "C" not null,
  table_name text not null,
  cells jsonb not null,
  primary key (left_at, id)
);
create unlogged table if not exists ringway.run (
  is_only boolean primary key default true check (is_only),
  id uuid not null default gen_random_uuid()
);
create sequence if not exists ringway.last_pause minvalue 0`;

/** A key's state in the light of the move's phase, which changes first. */
const STATES = `create or replace view ringway.states as
select k.key,
  case
    when k.state = 'leaving' and p.name = 'committed' then 'left'
    when k.state = 'leaving' and p.name = 'aborted' then 'held'
    when k.state = 'arriving' and p.name = 'committed' then 'held'
    else k.state
  end as state,
  case k.state when 'leaving' then p.receiver else k.shard end as shard,
  coalesce(p.name in ('paused', 'voted'), false) as is_paused,
  coalesce(p.revision, 0) as revision,
  k.xmax <> '0' as is_replaced
from ringway.keys k
left join (
  select value::jsonb ->> 'name' as name, value::jsonb ->> 'to' as receiver, revision
  from ringway.state where name = 'phase'
) p on true`;

const HOLDS = `create or replace function ringway.holds(key text) returns boolean
language sql stable strict security definer set search_path = pg_catalog, pg_temp as $$
  select coalesce(
    (select s.state in ('new', 'held', 'guest') from ringway.states s where s.key = $1),
    -- Until an agent has read the tables, their keys are not listed.
    not exists (select from ringway.state where name = 'scanned'))
$$;
create or replace function ringway.holds(key anyelement) returns boolean
language sql stable strict as $$ select ringway.holds($1::pg_catalog.text) $$`;

const LOCK_PHASE = `create or replace function ringway.lock_phase(nonce text) returns void language plpgsql as $$
begin
  if nonce is distinct from (select value::jsonb ->> 'nonce' from ringway.state where name = 'phase' for update) then
    raise sqlstate 'RW003';
  end if;
end $$`;

const GUARD = `create or replace function ringway.guard(tenant text, written oid, content anyelement, is_kept boolean)
returns void language plpgsql set search_path = pg_catalog, pg_temp
${Object.entries(TEXT_SETTINGS)
  .map(([name, value]) => `set ${name} = ${value}`)
  .join(" ")} as $$
declare
  passed text := coalesce(current_setting('ringway.passed', true), '');
  has_old_view boolean := current_setting('transaction_isolation') in ('repeatable read', 'serializable');
  is_moving boolean := coalesce(current_setting('ringway.moving', true), '') <> '';
  deadline timestamptz := clock_timestamp() + interval '5 s';
  found_as ringway.states;
  pick text;
  picked text[];
begin
  if tenant is null or passed = '=' || tenant then return; end if;
  if passed = '' then perform pg_advisory_xact_lock_shared(${KEY_LOCKS}, hashtext(tenant));
  elsif passed <> '!' || tenant then perform pg_advisory_xact_lock_shared(${OTHER_LOCKS}, ${LOCKS.manyKeys});
  end if;
  perform set_config('ringway.passed', '!' || tenant, true);

  loop
    select * into found_as from ringway.states s where s.key = tenant;
    if not found then
      insert into ringway.keys (key, made_at) values (tenant, clock_timestamp()) on conflict do nothing;
      continue;
    end if;
    if found_as.state = 'stray' and not is_kept then return; end if;
    if found_as.state not in ('new', 'held', 'guest', 'leaving') then
      raise exception 'ringway: tenant % %', quote_ident(tenant), case found_as.state
          when 'arriving' then 'is being moved to this shard, and is still on another'
          when 'stray' then 'belongs to another shard, and its rows here are misplaced'
          else 'has moved to ' || coalesce('shard ' || quote_ident(found_as.shard), 'another shard') end
        using errcode = 'RW001', hint = 'Write to the shard that holds it. ringway.holds(key) tells whether this one does.';
    end if;
    -- A transaction with one snapshot cannot see what has replaced the key's row, so it must assume a move.
    exit when found_as.state <> 'leaving' and not (has_old_view and found_as.is_replaced);
    if is_moving then
      found_as.state := 'leaving';
      exit;
    end if;
    begin
      perform pg_advisory_xact_lock_shared(${OTHER_LOCKS}, ${LOCKS.moving});
      select * into found_as from ringway.states s where s.key = tenant;
      if has_old_view and (found_as.is_paused or found_as.revision < (select last_value from ringway.last_pause)) then
        raise exception 'ringway: tenant % may have moved since this transaction began', quote_ident(tenant)
          using errcode = 'serialization_failure', hint = 'Retry the transaction.';
      end if;
      -- Leaving the block by an error frees the lock, for which the pause waits.
      if found_as.is_paused then raise sqlstate 'RW000'; end if;
      is_moving := set_config('ringway.moving', 'on', true) = 'on';
    exception when sqlstate 'RW000' then
      if clock_timestamp() > deadline then
        raise exception 'ringway: tenant % is being moved, and its move awaits a decision', quote_ident(tenant)
          using errcode = 'RW002', hint = 'Retry the transaction.';
      end if;
      perform pg_sleep(0.005);
    end;
  end loop;

  if found_as.state in ('new', 'held') then
    perform set_config('ringway.passed', '=' || tenant, true);
    return;
  end if;
  select string_agg(format('format(''%%s'', ($1).%I)', a.attname), ', ' order by array_position(c.conkey, a.attnum))
    into pick from pg_constraint c join pg_attribute a on a.attrelid = c.conrelid and a.attnum = any (c.conkey)
    where c.conrelid = written and c.contype = 'p';
  if pick is not null then execute 'select array[' || pick || ']' into picked using content; end if;
  insert into ringway.changes (key, relation, row_key)
    values (tenant, coalesce(pg_partition_root(written)::oid, written), picked);
end $$;
revoke all on function ringway.guard from public;
grant usage on schema ringway to public`;

export const SCHEMA: readonly string[] = [TABLES, STATES, HOLDS, LOCK_PHASE, GUARD];

/** A session keeps its plan for the column's type, so another type gets another function. */
export function fenceName({ name, sqlType }: Column & { readonly sqlType: string }): string {
  return `fence_${bytesToHex(sha256(`${FORMAT} ${sqlType} ${name}`)).slice(0, 12)}`;
}

/**
 * The common case is a key that is held, and costs one lock and one lookup. Setting the search path would cost
 * as much again, so every name and operator is written with its schema. Each expression costs too, so there are few.
 */
export function fenceFunction(key: Column & { readonly sqlType: string }): string {
  const column = identifier(key.name);
  const [is, text] = ["operator(pg_catalog.=)", "::pg_catalog.text"];
  const tenant = `coalesce(new.${column}, old.${column})${text}`;
  const isOneKey = `coalesce(old.${column}${text} ${is} new.${column}${text}, true)`;
  const passed = "coalesce(pg_catalog.current_setting('ringway.passed', true), '')";
  const body = `
begin
  if (case when ${passed} ${is} '' and ${isOneKey}
    then pg_catalog.pg_advisory_xact_lock_shared(${KEY_LOCKS}, pg_catalog.hashtext(${tenant})) is not null end) then
    perform pg_catalog.set_config('ringway.passed', pg_catalog.textcat('=', k.key), true) from ringway.keys k
      where k.key ${is} (${tenant} collate pg_catalog."C") and k.state ${is} 'held' and k.xmax ${is} 0;
    if found then return null; end if;
  elsif ${passed} ${is} '${COPYING}' or (${passed} ${is} pg_catalog.textcat('=', ${tenant}) and ${isOneKey}) then
    return null;
  end if;
  if old.${column} is not null then perform ringway.guard(old.${column}${text} collate pg_catalog."default", tg_relid, old, false); end if;
  if new.${column} is not null then perform ringway.guard(new.${column}${text} collate pg_catalog."default", tg_relid, new, true); end if;
  return null;
end`;
  return `create or replace function ringway.${fenceName(key)}() returns trigger language plpgsql security definer as ${literal(body).trim()};
revoke all on function ringway.${fenceName(key)} from public`;
}

/** A condition spares a copy the calls, but costs each statement as much as the fence, so only the second has one. */
export function fenceTriggers(table: string, key: Column & { readonly sqlType: string }): string[] {
  const create = (name: string, when: string): string =>
    `create or replace trigger "${name}" after insert or update or delete on ${table} for each row ${when}execute function ringway.${fenceName(key)}()`;
  return [
    create(TRIGGERS.origin, ""),
    create(
      TRIGGERS.replica,
      `when (pg_catalog.current_setting('ringway.passed', true) is distinct from '${COPYING}') `,
    ),
    `alter table ${table} enable trigger "${TRIGGERS.origin}", enable replica trigger "${TRIGGERS.replica}"`,
  ];
}
