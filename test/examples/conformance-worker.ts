// Runs the conformance checks on the example's storage, inside a Durable Object.
import { type Sqlite, SqliteStorage } from "../../examples/kv-shard/sqlite-storage.ts";
import { checkStorage } from "../../origin/conformance.ts";

export class KvShard {
  constructor(private readonly state: { storage: Sqlite }) {}

  fetch() {
    const open = () => new SqliteStorage(this.state.storage);
    return checkStorage(() => {
      this.state.storage.sql.exec("DROP TABLE IF EXISTS records; DROP TABLE IF EXISTS kit");
      return { storage: open(), reopen: open };
    }).then(
      () => new Response("conforms"),
      (error) => new Response(error.message),
    );
  }
}

export { default } from "../../examples/kv-shard/worker.ts";
