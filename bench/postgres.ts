import { startPostgres } from "../test/support/postgres/server.ts";
import { startStack } from "../test/support/stack.ts";
import { SECRET } from "../test/support/store/admin.ts";
import { benchFence } from "./postgres/fence.ts";
import { benchLatency } from "./postgres/latency.ts";
import { benchLarge, benchMove } from "./postgres/move.ts";

const PARTS = { move: benchMove, large: benchLarge, fence: benchFence, latency: benchLatency };
/** The last lets a subscription start at once. */
const SETTINGS = {
  shared_buffers: "512MB",
  max_wal_size: "8GB",
  wal_level: "logical",
  wal_retrieve_retry_interval: 10,
};

/** `PARTS=move,fence` runs some. Logical replication has row filters from version 15. */
export default async function benchPostgres(): Promise<void> {
  const [source, receiver, stack] = await Promise.all([
    startPostgres(SETTINGS),
    startPostgres(SETTINGS),
    startStack({ secret: SECRET }),
  ]);
  console.log(`PostgreSQL ${source.major}\n`);
  try {
    for (const [name, part] of Object.entries(PARTS))
      if (process.env.PARTS?.split(",").includes(name) ?? true) await part({ source, receiver, stack });
  } finally {
    await Promise.all([source.stop(), receiver.stop(), stack.stop()]);
  }
}
