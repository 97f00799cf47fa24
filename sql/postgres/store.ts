import type pg from "pg";
import type { Entries } from "../../origin/ownership/claim.ts";
import type { Reading, Report, Store } from "../database.ts";
import { openPool, scalarOf } from "./connection.ts";

const CHANNEL = "ringway";
const TIMEOUT_MS = 10_000;
const LISTEN_AGAIN_MS = 500;
/** The removal of an entry is remembered for this many revisions. */
const REVISIONS_KEPT = 100_000;

/** A restart, a restore and a new setup each change one of these. A crash or a promotion empties `ringway.run`. */
const INSTANCE = `left(md5(concat(extract(epoch from pg_postmaster_start_time()), (select id from ringway.run),
  s.tableoid, pg_relation_filenode(s.tableoid), s.id)), 16)`;

export class PgStore implements Store {
  onChange: () => void = () => {};
  onDisconnect: () => void = () => {};
  readonly #pool: pg.Pool;
  readonly #listeners: pg.Pool;
  #listener: pg.PoolClient | undefined;
  /** So that this process does not read back what it has just saved. */
  #saving = 0;

  constructor(url: string) {
    this.#pool = openPool(url, { max: 3, timeoutMs: TIMEOUT_MS });
    this.#listeners = openPool(url, { max: 1 });
  }

  instance(): Promise<string> {
    return scalarOf(
      this.#pool,
      `insert into ringway.run default values on conflict do nothing; select ${INSTANCE} from ringway.shard s`,
    );
  }

  async read(after: number): Promise<Reading | undefined> {
    const { rows } = await this.#pool.query<{
      instance: string;
      revision: string;
      entries: [string, string | null][];
    }>({
      name: "read",
      text: `select ${INSTANCE} as instance, s.revision,
        array(select json_build_array(name, value) from ringway.state where revision > $1) as entries from ringway.shard s`,
      values: [after],
    });
    const [row] = rows;
    if (!row || (after > 0 && Number(row.revision) - after > REVISIONS_KEPT)) return undefined;
    return { instance: row.instance, revision: Number(row.revision), entries: new Map(row.entries) };
  }

  async save(
    { instance, revision }: Omit<Reading, "entries">,
    entries: Entries,
    isDurable: boolean,
  ): Promise<boolean> {
    this.#saving = revision + 1;
    const { rowCount } = await this.#pool.query({
      name: "save",
      text: `with head as (update ringway.shard s set revision = revision + 1 where revision = $1 and ${INSTANCE} = $2 returning revision),
        saved as (insert into ringway.state select name, value, revision from head, unnest($3::text[], $4::text[]) e(name, value)
          on conflict (name) do update set value = excluded.value, revision = excluded.revision)
        select pg_notify('${CHANNEL}', revision::text), case when not $5 then set_config('synchronous_commit', 'off', true) end from head`,
      values: [revision, instance, [...entries.keys()], [...entries.values()], isDurable],
    });
    return rowCount === 1;
  }

  async report(process: string, report: Report | null): Promise<void> {
    if (!report) return void (await this.#pool.query("delete from ringway.agents where id = $1", [process]));
    await this.#pool.query({
      name: "report",
      // A crash may lose the last of these, which the others allow for by waiting longer than a lease.
      text: `insert into ringway.agents select $1, clock_timestamp(), $2 from set_config('synchronous_commit', 'off', true)
        on conflict (id) do update set seen_at = excluded.seen_at, report = excluded.report`,
      values: [process, report],
    });
  }

  async reports(process: string, withinMs: number): Promise<Report[]> {
    const { rows } = await this.#pool.query<{ report: Report }>({
      name: "reports",
      text: "select report from ringway.agents where id <> $1 and seen_at > clock_timestamp() - $2 * interval '1 ms'",
      values: [process, withinMs],
    });
    return rows.map(({ report }) => report);
  }

  async expire(): Promise<void> {
    await this.#pool.query(`delete from ringway.agents where seen_at < now() - interval '1 hour';
      delete from ringway.state where value is null and revision < (select revision from ringway.shard) - ${REVISIONS_KEPT}`);
  }

  /** Notices only make the others quicker: each also reads at every renewal of its lease. */
  listen(): void {
    const again = (): void => {
      this.#listener?.release(true);
      this.#listener = undefined;
      if (!this.#listeners.ending) setTimeout(() => this.listen(), LISTEN_AGAIN_MS).unref();
      this.onDisconnect();
    };
    const start = async (): Promise<void> => {
      const listener = await this.#listeners.connect();
      this.#listener = listener;
      listener.on("notification", ({ payload }) => Number(payload) !== this.#saving && this.onChange());
      await listener.query(`listen ${CHANNEL}`);
      listener.once("end", () => this.#listener === listener && again());
      this.onChange();
    };
    start().catch(again);
  }

  async close(): Promise<void> {
    const ending = Promise.all([this.#pool.end(), this.#listeners.end()]);
    this.#listener?.release(true);
    this.#listener = undefined;
    await ending;
  }
}
