// Reads the application's tables from PostgreSQL's own.
import type { ClientBase } from "pg";
import type { KeyType } from "../key-types.ts";
import type { Column, Moved, Table } from "../schema.ts";
import { inTransaction, scalarsOf } from "./connection.ts";
import { IS_FENCE, TRIGGERS } from "./fence.ts";

export interface PgColumn extends Column {
  readonly sqlType: string;
  /** With no domain or length, so that a cast to it neither fails nor cuts. */
  readonly baseType: string;
  readonly isNullable: boolean;
  readonly isAlwaysIdentity: boolean;
}

/** A table or partition that has rows of its own. */
export interface Leaf {
  readonly name: string;
  readonly sql: string;
  /** Present if the fence is on, for every session. */
  readonly fence: { readonly function: string; readonly version: string } | null;
}

export interface Trigger {
  readonly table: string;
  readonly name: string;
  /** It fires in the role origin, in the role replica, or always. */
  readonly mode: "O" | "R" | "A";
  readonly events: number;
}

export interface Sequence {
  readonly sql: string;
  readonly bits: number;
  readonly min: string;
  readonly max: string;
  readonly settings: string;
  readonly isOwned: boolean;
  readonly rises: boolean;
}

/** No column draws on it, so the application or a trigger does, for any table. */
export interface LooseSequence extends Sequence {
  readonly aliases: readonly string[];
}

export interface Catalog {
  readonly tables: readonly PgTable[];
  readonly sequences: readonly LooseSequence[];
}

export interface PgTable extends Table {
  readonly oid: number;
  readonly sql: string;
  readonly columns: readonly PgColumn[];
  readonly leaves: readonly Leaf[];
  readonly hasTrigger: boolean;
  /** Its constraints that are NOT VALID. */
  readonly unchecked: readonly string[];
  /** The application's own. */
  readonly triggers: readonly Trigger[];
  readonly sequences: readonly (Sequence & { readonly column: string })[];
}

export type MovedTable = Moved<PgTable>;

/** Tables and partitions, apart from those of PostgreSQL, an extension or Ringway. */
const RELATIONS = `from pg_class c join pg_namespace n on n.oid = c.relnamespace
  where c.relkind in ('r', 'p') and c.relpersistence <> 't' and c.oid >= 16384
    and n.nspname not in ('ringway', 'information_schema')
    and not exists (select from pg_depend d where d.classid = 'pg_class'::regclass and d.objid = c.oid and d.deptype = 'e')`;

/** Of `pg_trigger g`. Version 14 calls a partition's copy of a trigger internal, as it does a foreign key's. */
const IS_DECLARED = `(not g.tgisinternal or (g.tgparentid <> 0
  and not exists (select from pg_constraint where oid = g.tgconstraint and contype <> 't')))`;

/** Changes with whatever `readCatalog` goes by, and with a rewrite or a TRUNCATE. */
export const STAMP = `select md5(concat((select concat(id, rules, id_block) from ringway.shard), (
  select string_agg(concat_ws(' ', c.oid, c.relname, n.nspname, c.relfilenode, c.relowner, c.relispartition,
    c.relforcerowsecurity, c.relhasrules,
    array(select concat_ws(' ', attname, atttypid, atttypmod, attnotnull, attgenerated, attidentity, atthasdef)
      from pg_attribute where attrelid = c.oid and attnum > 0 order by attnum),
    array(select oid from pg_constraint where conrelid = c.oid order by 1),
    array(select indexrelid from pg_index where indrelid = c.oid and indisvalid order by 1),
    array(select concat(oid, tgenabled, case when ${IS_FENCE} then xmin end)
      from pg_trigger g where tgrelid = c.oid and ${IS_DECLARED} order by oid)), ',' order by c.oid)
  ${RELATIONS}), (select sum(seqrelid::bigint) from pg_sequence s join pg_class c on c.oid = s.seqrelid where c.relpersistence <> 't'),
  (select sum(hashtext(concat_ws(' ', attname, attnum, atttypid, atttypmod))) from pg_attribute
    where attrelid in (select oid from pg_class where relkind = 'c')),
  (select count(*) || ' ' || sum(hashtext(enumlabel)) from pg_enum)))`;

const columnNames = (relation: string, numbers: string): string =>
  `array(select a.attname from unnest(${numbers}) with ordinality u(number, place)
    left join pg_attribute a on a.attrelid = ${relation} and a.attnum = u.number order by u.place)`;

/** Of `pg_sequence s`. */
const SEQUENCE = `'sql', s.seqrelid::regclass,
  'bits', 8 * (select typlen from pg_type where oid = s.seqtypid), 'min', s.seqmin::text, 'max', s.seqmax::text,
  'settings', format('minvalue %s maxvalue %s start %s %s', s.seqmin, s.seqmax, s.seqstart, case when s.seqcycle then 'cycle' end),
  'isOwned', (select pg_has_role(relowner, 'usage') from pg_class where oid = s.seqrelid), 'rises', s.seqincrement > 0`;

/** One that cycles gives no unique values to begin with. */
const LOOSE_SEQUENCES = `select json_build_object('aliases', array[c.relname::text, n.nspname || '.' || c.relname], ${SEQUENCE})
from pg_sequence s join pg_class c on c.oid = s.seqrelid join pg_namespace n on n.oid = c.relnamespace
where n.nspname <> 'ringway' and c.relpersistence <> 't' and not s.seqcycle
  and not exists (select from pg_depend d where d.classid = 'pg_class'::regclass and d.objid = c.oid and d.deptype in ('a', 'i', 'e'))
  and not exists (select from pg_depend d where d.classid = 'pg_attrdef'::regclass and d.refobjid = c.oid)
order by c.oid`;

/** Of the application's own types in the column `a`, at any depth. One name may mean two things on two shards. */
const DEFINITIONS = `array(
  with recursive used(oid) as (select a.atttypid where a.atttypid >= 16384
    union select inside from used join pg_type y using (oid),
      unnest(array[y.typbasetype, y.typelem] || array(select atttypid from pg_attribute where attrelid = y.typrelid)
        || array(select rngsubtype from pg_range where y.oid in (rngtypid, rngmultitypid))) inside
    where inside >= 16384)
  select y.typname || ' is ' || definition from used join pg_type y using (oid), coalesce(
    format_type(nullif(y.typbasetype, 0), y.typtypmod),
    (select string_agg(enumlabel, ', ' order by enumsortorder) from pg_enum where enumtypid = y.oid),
    (select string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' order by attnum) from pg_attribute
      where attrelid = y.typrelid and attnum > 0 and not attisdropped),
    (select 'a range of ' || format_type(rngsubtype, -1) from pg_range where y.oid in (rngtypid, rngmultitypid))) definition
  where definition is not null order by y.typname)`;

const TABLES = `with relations as materialized (
  select c.*, coalesce(pg_partition_root(c.oid)::oid, c.oid) as root, n.nspname, format('%I.%I', n.nspname, c.relname) as sql,
    case n.nspname when 'public' then c.relname::text else n.nspname || '.' || c.relname end as name
  ${RELATIONS}
), members as (select root, array_agg(oid) as oids from relations group by root)
select json_build_object(
  'oid', t.oid::bigint, 'name', t.name, 'sql', t.sql, 'aliases', array[t.relname::text, t.nspname || '.' || t.relname],
  'columns', array(select json_build_object(
      'name', a.attname, 'sqlType', format_type(a.atttypid, a.atttypmod), 'baseType', format_type(b.oid, -1),
      'isGenerated', a.attgenerated <> '', 'isNullable', not a.attnotnull, 'isAlwaysIdentity', a.attidentity = 'a',
      'isExact', coalesce((select collisdeterministic from pg_collation where oid = a.attcollation), true),
      'isEnum', b.typtype = 'e', 'definitions', ${DEFINITIONS},
      'labels', array(select enumlabel from pg_enum where enumtypid = b.oid order by enumsortorder))
    from pg_attribute a, lateral (
      with recursive chain as (select * from pg_type where oid = a.atttypid
        union all select p.* from pg_type p join chain on p.oid = chain.typbasetype)
      select * from chain where typbasetype = 0) b
    where a.attrelid = t.oid and a.attnum > 0 and not a.attisdropped order by a.attname),
  'primaryKey', coalesce((select ${columnNames("t.oid", "k.conkey")} from pg_constraint k where k.conrelid = t.oid and k.contype = 'p'), '{}'),
  'foreignKeys', array(select json_build_object('name', k.conname, 'columns', ${columnNames("k.conrelid", "k.conkey")},
      'parent', (select r.name from relations r where r.oid = coalesce(pg_partition_root(k.confrelid)::oid, k.confrelid)),
      'parentColumns', ${columnNames("k.confrelid", "k.confkey")})
    from pg_constraint k where k.conrelid = any (m.oids) and k.contype = 'f' and k.conparentid = 0
      and k.confrelid in (select oid from relations) order by k.conname),
  'indexes', array(select json_build_object('name', (select relname from pg_class where oid = i.indexrelid),
      'isUnique', i.indisunique, 'columns', (${columnNames("t.oid", "i.indkey")})[1:i.indnkeyatts])
    from pg_index i where i.indrelid = t.oid and i.indisvalid and (i.indpred is null or i.indisunique)),
  'expressions', array(select pg_get_constraintdef(oid) from pg_constraint where conrelid = t.oid and contype in ('c', 'x')
    union all select format('%s generated as %s', a.attname, pg_get_expr(d.adbin, d.adrelid)) from pg_attrdef d
      join pg_attribute a on a.attrelid = d.adrelid and a.attnum = d.adnum where d.adrelid = t.oid and a.attgenerated <> ''),
  'leaves', array(select json_build_object('name', r.name, 'sql', r.sql, 'fence', (
      select json_build_object('function', min(p.proname), 'version', string_agg(g.oid || ' ' || g.xmin, ' ' order by g.oid))
      from pg_trigger g join pg_proc p on p.oid = g.tgfoid where g.tgrelid = r.oid
        and (g.tgname, g.tgenabled) in (('${TRIGGERS.origin}', 'O'), ('${TRIGGERS.replica}', 'R')) having count(*) = 2))
    from relations r where r.root = t.oid and r.relkind = 'r' order by r.name),
  'unchecked', array(select conname from pg_constraint where conrelid = any (m.oids) and not convalidated),
  'hasTrigger', exists (select from pg_trigger g where tgrelid = t.oid and ${IS_FENCE}),
  'triggers', array(select json_build_object('table', g.tgrelid::regclass, 'name', g.tgname, 'mode', g.tgenabled, 'events', g.tgtype)
    from pg_trigger g where g.tgrelid = any (m.oids) and ${IS_DECLARED} and not ${IS_FENCE} and g.tgenabled <> 'D'
    order by g.oid),
  'sequences', array(select json_build_object('column', a.attname, ${SEQUENCE})
    from (select d.objid, d.refobjsubid from pg_depend d
        where d.refobjid = t.oid and d.refclassid = 'pg_class'::regclass and d.classid = d.refclassid and d.deptype in ('a', 'i')
      union select d.refobjid, f.adnum from pg_attrdef f
        join pg_depend d on d.classid = 'pg_attrdef'::regclass and d.objid = f.oid where f.adrelid = t.oid) u(id, number)
    join pg_sequence s on s.seqrelid = u.id join pg_attribute a on a.attrelid = t.oid and a.attnum = u.number),
  'obstacles', array_remove(array[
    (select format('belongs to the role %s. Connect as that role, or as a member of it', min(r.relowner::regrole::text))
      from relations r where r.root = t.oid and not pg_has_role(r.relowner, 'usage') having count(*) > 0),
    (select format('needs the privilege %s. Grant it to %I', string_agg(p, ', '), current_user)
      from unnest('{select,insert,update,delete}'::text[]) p
      where pg_has_role(t.relowner, 'usage') and not has_table_privilege(t.oid, p) having count(*) > 0),
    case when not has_schema_privilege(t.relnamespace, 'usage') then format('is in a schema that %I may not use. Grant it USAGE', current_user) end,
    case when t.relforcerowsecurity and row_security_active(t.oid)
      then format('forces row security, which would hide rows from a move. Give %I BYPASSRLS, or use NO FORCE ROW LEVEL SECURITY', current_user) end,
    case when exists (select from pg_rewrite where ev_class = any (m.oids))
      then 'has rules, which would rewrite the statements of a move. Use triggers' end,
    case when t.relkind = 'r' and exists (select from pg_inherits where t.oid in (inhrelid, inhparent))
      then 'uses inheritance. Use declarative partitions' end,
    case when exists (select from pg_partition_tree(t.oid) p where p.relid::oid <> all (m.oids))
      then 'has a foreign table as a partition. Detach it' end
  ], null))
from relations t join members m on m.root = t.oid`;

interface FoundColumn extends Omit<PgColumn, "type" | "keyType"> {
  readonly isExact: boolean;
  readonly isEnum: boolean;
  readonly definitions: readonly string[];
  readonly labels: readonly string[];
}

export const INTEGER_BITS: Readonly<Record<string, number>> = { smallint: 16, integer: 32, bigint: 64 };

/** Call it in a transaction, whose search path it changes so that every name comes with its schema. */
export async function readCatalogIn(client: ClientBase): Promise<Catalog> {
  const found = await scalarsOf<Omit<PgTable, "columns"> & { columns: FoundColumn[] }>(
    client,
    `set local search_path = pg_catalog; set local row_security = on; ${TABLES}`,
  );
  const tables = found.map((table) => ({
    ...table,
    columns: table.columns.map((column) => ({
      ...column,
      type: describeType(column),
      keyType: keyTypeOf(column),
    })),
  }));
  return { tables, sequences: await scalarsOf<LooseSequence>(client, LOOSE_SEQUENCES) };
}

export function readCatalog(client: ClientBase): Promise<Catalog> {
  return inTransaction(client, "", () => readCatalogIn(client));
}

function describeType({ sqlType, definitions, isNullable }: FoundColumn): string {
  return `${sqlType}${definitions.length > 0 ? ` [${definitions.join("; ")}]` : ""}${isNullable ? "" : " not null"}`;
}

function keyTypeOf({ baseType, sqlType, isExact, isEnum, labels }: FoundColumn): KeyType | undefined {
  if (Object.hasOwn(INTEGER_BITS, baseType)) return { kind: "integer", bits: INTEGER_BITS[baseType] };
  if (/^numeric\(\d+,0\)$/.test(sqlType)) return { kind: "integer" };
  if (baseType === "uuid") return { kind: "uuid" };
  if (isEnum) return { kind: "enum", labels };
  return isExact && ["text", "character varying", "bpchar"].includes(baseType) ? { kind: "text" } : undefined;
}
