import type pg from "pg";
import type { Place } from "../../origin/scope.ts";
import {
  type Cursor,
  type Key,
  type KeyChange,
  type KeyFilter,
  type KeyState,
  type Keys,
  PhaseChanged,
  type RecentKey,
} from "../database.ts";
import { codeOf, LOCK_NOT_AVAILABLE, literal, rowsOf, scalarOf, scalarsOf, textArray } from "./connection.ts";
import { KEY_LOCKS, LOCKS, OTHER_LOCKS } from "./locks.ts";

/**
 * A new key's row is locked until the transaction that made it ends. A change that a crash loses is made again:
 * whatever rests on one is saved durably after it.
 */
const SETTINGS = "set local lock_timeout = 3000; set local synchronous_commit = off";

/** Each call is one round trip, and so has its values as literals. */
export class PgKeys implements Keys {
  readonly #pool: pg.Pool;

  constructor(pool: pg.Pool) {
    this.#pool = pool;
  }

  list(filter: KeyFilter, limit: number): Promise<Key[]> {
    const order = filter.after === undefined ? "" : "order by key";
    return rowsOf<Key>(this.#pool, `${selection(filter)} ${order} limit ${limit}`);
  }

  async recent(ageMsMax: number): Promise<RecentKey[]> {
    const { rows } = await this.#pool.query<RecentKey>({
      name: "recent",
      text: `select key, 1000 * date_part('epoch', statement_timestamp() - made_at) as "ageMs" from ringway.keys
        where made_at > statement_timestamp() - $1 * interval '1 ms'`,
      values: [ageMsMax],
    });
    return rows;
  }

  count(filter: KeyFilter): Promise<number> {
    return scalarOf<number>(this.#pool, `select count(*)::float8 from (${selection(filter)}) k`);
  }

  async change(places: readonly Place[], { from, to, adds, shard, phase }: KeyChange): Promise<string[]> {
    if (places.length === 0) return [];
    const values = `${literal(to)}, given.hash, ${shard === undefined ? "null" : literal(shard)}`;
    return this.#during(
      phase,
      `with given as (select * from unnest(${textArray(places.map(({ key }) => key))}, '{${places.map(({ hash }) => hash)}}'::bigint[]) u(key, hash)),
      changed as (update ringway.keys k set (state, hash, shard, changed_at) = (${values}, clock_timestamp())
        from given where k.key = given.key and k.state = any (${textArray(from)}) returning k.key),
      added as (insert into ringway.keys (key, state, hash, shard) select given.key, ${values} from given
        where ${adds === true} and not exists (select from ringway.keys k where k.key = given.key) on conflict do nothing returning key)
      select key from changed union all select key from added`,
    ).then((rows) => rows.map(({ key }) => key));
  }

  async changeAll(
    filter: KeyFilter,
    to: KeyState | null,
    { shard, phase }: Pick<KeyChange, "shard" | "phase"> = {},
  ): Promise<void> {
    if (filter.keys?.length === 0) return;
    const action =
      to === null
        ? "delete from ringway.keys"
        : `update ringway.keys set state = ${literal(to)}, changed_at = clock_timestamp()${shard === undefined ? "" : `, shard = ${literal(shard)}`}`;
    await this.#during(phase, `${action} where ${chosen(filter)}`);
  }

  async admit(
    filter: KeyFilter,
    phase: string,
    after: number,
    limit: number,
  ): Promise<Cursor & { keys: Place[] }> {
    const last = "(select coalesce(max(place), 0) from ringway.keys where state = 'leaving')";
    const [page] = await this.#during(
      phase,
      `update ringway.keys k set state = 'leaving', place = ${last} + due.number
      from (select key, row_number() over () as number from (${selection(filter)} limit greatest(0, ${after + limit} - ${last})) k) due
      where k.key = due.key and k.state = any (${textArray(filter.states)});
      select coalesce(json_agg(json_build_object('key', key, 'hash', hash)), '[]') as keys,
        coalesce(max(place), ${after})::float8 as place, pg_current_snapshot()::text as moment
      from (select * from ringway.keys where state = 'leaving' and place > ${after} order by place limit ${limit}) k`,
    );
    return page as Cursor & { keys: Place[] };
  }

  openWrites(keys: readonly string[]): Promise<string[]> {
    return this.#holders(`(classid = ${OTHER_LOCKS} and objid = ${LOCKS.manyKeys})
      or (classid = ${KEY_LOCKS} and objid in (select hashtext(key)::oid from unnest(${textArray(keys)}) key))`);
  }

  openMovingWrites(): Promise<string[]> {
    return this.#holders(`classid = ${OTHER_LOCKS} and objid = ${LOCKS.moving}`);
  }

  async outlastMovingWrites(waitMs: number): Promise<boolean> {
    try {
      // A sequence shows its value to every snapshot, so a transaction that cannot see the pause can still learn of it.
      await this.#pool.query(`set local lock_timeout = ${Math.ceil(waitMs)}; set local synchronous_commit = off;
        select pg_advisory_xact_lock(${OTHER_LOCKS}, ${LOCKS.moving});
        select setval('ringway.last_pause', revision) from ringway.state where name = 'phase'`);
      return true;
    } catch (error) {
      if (codeOf(error) === LOCK_NOT_AVAILABLE) return false;
      throw error;
    }
  }

  written(keys: readonly string[], withinMs: number): Promise<string[]> {
    const query =
      "select distinct key from ringway.changes where key = any ($1) and made_at > clock_timestamp() - $2 * interval '1 ms'";
    return scalarsOf(this.#pool, query, [keys, withinMs]);
  }

  async forgetChanges(): Promise<void> {
    await this.#pool.query(`delete from ringway.changes c where not exists (select from ringway.keys k where k.key = c.key
      and (k.state = 'leaving' or (k.state = 'guest' and c.made_at > now() - interval '1 hour')))`);
  }

  /** The phase's row stays locked, so no other phase is stored before the statements have committed. */
  async #during(phase: string | undefined, statements: string): Promise<pg.QueryResultRow[]> {
    const check = phase === undefined ? "" : `select ringway.lock_phase(${literal(phase)});`;
    return rowsOf(this.#pool, `${SETTINGS}; ${check} ${statements}`).catch((error: unknown) => {
      throw codeOf(error) === "RW003" ? new PhaseChanged() : error;
    });
  }

  /** By transaction id, which a prepared transaction keeps. */
  #holders(condition: string): Promise<string[]> {
    return scalarsOf(
      this.#pool,
      `with locks as materialized (select * from pg_locks)
      select transactionid::text from locks where locktype = 'transactionid' and mode = 'ExclusiveLock' and virtualtransaction in (
        select virtualtransaction from locks where locktype = 'advisory' and objsubid = 2 and granted
          and database = (select oid from pg_database where datname = current_database()) and (${condition}))`,
    );
  }
}

function chosen(filter: KeyFilter): string {
  return `key = any (array(select key from (${selection(filter)}) k)) and state = any (${textArray(filter.states)})`;
}

function selection({ states, keys, within, after, ageMsMax, ageMsMin }: KeyFilter): string {
  const hasState = `state = any (${textArray(states)})`;
  const isYounger = (ms: number): string => `made_at > clock_timestamp() - ${ms} * interval '1 ms'`;
  const conditions = [
    hasState,
    ...(keys ? [`key = any (${textArray(keys)})`] : []),
    ...(typeof after === "string" ? [`key > ${literal(after)}`] : []),
    ...(ageMsMax === undefined ? [] : [isYounger(ageMsMax)]),
    ...(ageMsMin === undefined ? [] : [`(${isYounger(ageMsMin)}) is not true`]),
  ];
  const ranges = within?.spans.filter(({ key }) => key === undefined) ?? [];
  const source = within
    ? `(select * from (select k.* from unnest('{${ranges.map(({ start }) => start)}}'::bigint[], '{${ranges.map(({ end }) => end)}}'::bigint[]) r(low, high),
        lateral (select * from ringway.keys where ${hasState} and hash between low and high offset 0) k
        union all select * from ringway.keys where key = any (${textArray(within.spans.flatMap(({ key }) => key ?? []))}))
      k where key <> all (${textArray(within.except)})) k`
    : "ringway.keys";
  return `select key, state, hash::float8 from ${source} where ${conditions.join(" and ")}`;
}
