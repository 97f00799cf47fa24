import type { Answer } from "../../client/index.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { abridged, count, shellWord, table } from "../output/format.ts";
import { withProgress } from "../output/progress.ts";
import type { Terminal } from "../output/terminal.ts";

const FINDINGS_KEPT = 1_000;
const FINDINGS_SHOWN = 20;

type Step = Answer<"POST /v1/rings/{ring}/verify">;
type Totals = Omit<Step, "cursor">;

interface VerifyInput {
  readonly ring: string;
  readonly repair?: boolean;
  readonly abandon?: readonly string[];
  readonly rehome?: readonly string[];
}

export async function verify(
  { ring, repair = false, abandon, rehome }: VerifyInput,
  terminal: Terminal,
): Promise<void> {
  if ((abandon ?? rehome) && !repair)
    throw new Failure(`--${abandon ? "abandon" : "rehome"} needs --repair.`);
  const client = connect(terminal);
  const params = { ring };
  const ids = (await client.call("GET /v1/rings/{ring}/status", { params })).shards
    .map(({ id }) => id)
    .sort();
  const totals: Totals = { records: 0, found: 0, findings: [], unreachable: [], unmended: [] };

  await withProgress(terminal, async (report) => {
    let cursor: Step["cursor"] = null;
    do {
      const body = { cursor: cursor ?? undefined };
      const step: Step = await client.call("POST /v1/rings/{ring}/verify", {
        params,
        query: { repair, abandon, rehome },
        body,
      });
      totals.records += step.records;
      totals.found += step.found;
      totals.findings.push(...step.findings.slice(0, FINDINGS_KEPT - totals.findings.length));
      for (const list of ["unreachable", "unmended"] as const) {
        const known = new Set(totals[list].map(({ shard }) => shard));
        totals[list].push(...step[list].filter(({ shard }) => !known.has(shard) && known.add(shard)));
      }
      totals.isPartial = step.isPartial;
      cursor = step.cursor;
      if (cursor)
        report(Math.max(0, ids.indexOf(cursor.shard)) / ids.length, `${cursor.stage}: ${cursor.shard}`);
    } while (cursor);
  });

  terminal.result({ ring, repair, ...totals }, () => describe(ring, repair, totals));
  if (totals.unreachable.length + totals.unmended.length > 0 || (totals.found > 0 && !repair))
    terminal.exitCode = 1;
}

function describe(
  ring: string,
  repair: boolean,
  { records, found, findings, unreachable, unmended, isPartial }: Totals,
): string[] {
  const [shown, more] = abridged(findings, FINDINGS_SHOWN, found);
  const rows = shown.map(({ shard, problem, key, id, peer }) => [shard, problem, key, id, peer]);
  const faults = repair ? `mended ${count(found, "fault")}` : `found ${count(found, "fault")}`;
  return [
    ...(rows.length > 0
      ? [...table(["shard", "fault", "key", "id", "compared with"], rows), ...more, ""]
      : []),
    ...unreachable.map(({ shard, error }) => `Shard ${shard} was not fully checked: ${error}`),
    ...unmended.map(({ shard, error }) => `Shard ${shard}${repair ? " was not fully mended" : ""}: ${error}`),
    isPartial
      ? `A handoff is under way, so only the disks were checked, and ${count(found, "disk")} mended. Verify again once it has ended.`
      : `Read ${count(records, "record")} and ${faults}.`,
    ...(found > 0 && !repair && unmended.length === 0
      ? [`To mend them: ringway verify ${shellWord(ring)} --repair`]
      : []),
  ];
}
