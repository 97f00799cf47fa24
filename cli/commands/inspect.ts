// The commands that only read.
import { connect } from "../connect.ts";
import { percent, table } from "../output/format.ts";
import { listingLines, statusLines } from "../output/status.ts";
import type { Terminal } from "../output/terminal.ts";

interface RingInput {
  readonly ring: string;
}

export async function status({ ring }: Partial<RingInput>, terminal: Terminal): Promise<void> {
  const client = connect(terminal);
  if (ring === undefined) {
    const listing = await client.call("GET /v1/rings");
    return terminal.result(listing, () => listingLines(listing));
  }
  const found = await client.call("GET /v1/rings/{ring}/status", { params: { ring } });
  terminal.result(found, () => statusLines(found));
}

export async function history({ ring }: RingInput, terminal: Terminal): Promise<void> {
  const found = await connect(terminal).call("GET /v1/rings/{ring}/versions", { params: { ring } });
  const rows = found.versions.map(({ version, at, by, action, moved, summary, reason }) => [
    String(version),
    `${at.slice(0, 19)}Z`,
    by,
    action,
    moved > 0 ? percent(moved) : "-",
    summary,
    reason,
  ]);
  terminal.result(found, () => table(["VERSION", "WHEN", "BY", "ACTION", "MOVED", "WHAT", "REASON"], rows));
}

export async function show({ ring }: RingInput, terminal: Terminal): Promise<void> {
  terminal.printJson((await connect(terminal).call("GET /v1/rings/{ring}", { params: { ring } })).spec);
}
