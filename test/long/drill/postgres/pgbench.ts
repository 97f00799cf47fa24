// pgbench's own tables, split by branch, while its transaction runs against every database.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { postgresProgram } from "../../../support/postgres/server.ts";
import { verifyAll } from "../../../support/store/admin.ts";
import { type Figure, none, say } from "../report.ts";
import { atRest, withTables } from "./crashes.ts";
import type { Contents } from "./shard.ts";

const BRANCHES = 8;

const PGBENCH: Contents = {
  rules: "--key-column bid",
  async fill({ url, rows }, id) {
    const steps = id === "a" ? "dtGvpf" : "dtpf";
    await promisify(execFile)(postgresProgram("pgbench"), [
      "-i",
      "-I",
      steps,
      "-s",
      `${BRANCHES}`,
      "--partitions",
      "3",
      url,
    ]);
    // `check` refuses the history for its lack of a key.
    await rows("alter table pgbench_history add id bigserial primary key");
  },
};

/** As in TPC-B, the account and the teller are the branch's own. */
function transaction(bid: number, delta: number) {
  const [aid, tid] = [(bid - 1) * 100_000 + 1 + Math.floor(Math.random() * 100_000), (bid - 1) * 10 + 1];
  return `update pgbench_accounts set abalance = abalance + ${delta} where aid = ${aid};
    update pgbench_tellers set tbalance = tbalance + ${delta} where tid = ${tid};
    update pgbench_branches set bbalance = bbalance + ${delta} where bid = ${bid};
    insert into pgbench_history select ${tid}, bid, ${aid}, ${delta}, now() from pgbench_branches where bid = ${bid} returning 1`;
}

export function drillPgbench(): Promise<Figure[]> {
  return withTables(PGBENCH, async (cluster, shards) => {
    let [total, done, isOver] = [0, 0, false];
    const job = (async () => {
      while (!isOver) {
        const delta = 1 + Math.floor(Math.random() * 1_000);
        const sql = transaction(1 + (delta % BRANCHES), delta);
        for (const { database } of shards) {
          const rows = await database
            .rows(sql)
            .catch((error) => (error.code === "RW001" ? [] : Promise.reject(error)));
          total += rows.length * delta;
          done += rows.length;
        }
      }
    })();
    for (const { id, spec } of shards.slice(1))
      await cluster.change("PUT", `/shards/${id}?force=true`, { url: spec.url }).then(cluster.settled);
    await cluster.change("DELETE", "/shards/a?force=true");
    await atRest(cluster, shards);
    isOver = true;
    await job;

    const sumOf = async ([table, column]: string[]) => {
      const sums = await Promise.all(
        shards.map(({ database }) => database.value(`select sum(${column}) from pgbench_${table}`)),
      );
      return sums.reduce((sum, one) => sum + Number(one), 0);
    };
    const sums = Object.entries({
      accounts: "abalance",
      tellers: "tbalance",
      branches: "bbalance",
      history: "delta",
    });
    const wrong = (await Promise.all(sums.map(sumOf))).filter((sum) => sum !== total).length;
    const { records, found } = await verifyAll(cluster.client());
    say(`${done} transactions, ${records} rows`);
    return [
      none("pgbench: tables whose balances do not add up", wrong),
      none(
        "pgbench: rows missing, doubled or misplaced",
        Math.abs(records - BRANCHES * 100_011 - done) + found,
      ),
    ];
  });
}
