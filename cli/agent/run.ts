// `ringway agent run`: the proxy, until the process is told to stop.
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { messageOf } from "../../origin/refusal.ts";
import { PostgresDatabase } from "../../sql/postgres/index.ts";
import { atMost } from "../../sql/waiting.ts";
import { Failure } from "../failure.ts";
import type { Terminal } from "../output/terminal.ts";
import { Agent, HEALTH_PATH } from "./agent.ts";
import { databaseUrl, requireInstalled, withDatabase } from "./database.ts";

/** Inside the 30 s that most supervisors allow. */
const DRAIN_MS = 25_000;
const CLOSE_MS = 2_000;

interface RunInput {
  readonly ring: string;
  readonly id: string;
  readonly port: number;
  readonly host?: string;
  readonly upstream: string;
  readonly settle: number;
}

export async function run(
  { ring, id, port, host, upstream, settle }: RunInput,
  terminal: Terminal,
): Promise<void> {
  const token = terminal.io.env.RINGWAY_SHARD_TOKEN?.trim() ?? "";
  if (!/^[0-9a-f]{64}$/.test(token)) {
    throw new Failure(
      "RINGWAY_SHARD_TOKEN must be this shard's token: 64 lower-case hex digits.",
      `It is the HMAC-SHA256 of "${ring}/${id}" under RINGWAY_SECRET.`,
    );
  }
  const application = URL.canParse(upstream) ? new URL(upstream) : undefined;
  if (!application?.protocol.match(/^https?:$/) || application.href !== `${application.origin}/`)
    throw new Failure(
      "--upstream must be the application's address with no path, such as http://127.0.0.1:3000.",
    );
  await withDatabase(terminal, async (_, installed) => requireInstalled(installed));

  const log = (line: string): void => terminal.note(`ringway: shard ${id}: ${line}`);
  const database = new PostgresDatabase(databaseUrl(terminal), log);
  const agent = new Agent({ shard: id, token, database, upstream: application, settleMs: settle, log });
  const stopped = Promise.race(["SIGTERM", "SIGINT"].map((signal) => once(process, signal)));
  try {
    const enrolled = await agent.kit.start();
    if (enrolled && (enrolled.shard !== id || enrolled.ring !== ring)) {
      throw new Failure(
        `This database is shard ${enrolled.shard} of the ring ${enrolled.ring}.`,
        "Check DATABASE_URL, --ring and --id. A new shard needs a database of its own.",
      );
    }
    await once(agent.server.listen(port, host), "listening").catch((error: NodeJS.ErrnoException) => {
      throw new Failure(`Port ${port} cannot be used (${error.code}).`);
    });
    const listening = { ring, id, port: (agent.server.address() as AddressInfo).port, health: HEALTH_PATH };
    terminal.result(listening, () => [
      `Shard ${id} of ${ring} is listening on port ${listening.port}, in front of ${application.origin}.`,
    ]);
    await stopped;
  } finally {
    await atMost(DRAIN_MS + CLOSE_MS, agent.stop(DRAIN_MS)).catch((error: unknown) => log(messageOf(error)));
    // A copy may be under way. Another agent, or the next, does it again.
    setTimeout(() => process.exit(), CLOSE_MS).unref();
    await atMost(CLOSE_MS / 2, database.close());
  }
}
