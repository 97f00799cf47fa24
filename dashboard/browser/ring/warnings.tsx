import type { JSX } from "preact";
import type { ShardStatus, Status } from "../api.ts";
import { count, some } from "../format.ts";
import { Notice } from "../parts/notice.tsx";
import { PublishingNotice } from "../publishing.tsx";

const KIT_ERRORS_SHOWN = 3;

export function Warnings({ status }: { readonly status: Status }): JSX.Element {
  const { shards, healthChecks, publishing, kitErrors, warnings } = status;
  const failing = shards.filter((shard) => shard.health === "failing" && !shard.down);
  const down = shards.filter((shard) => shard.down);
  const are = ({ length }: ShardStatus[]): string =>
    `${count(length, "shard")} ${length === 1 ? "is" : "are"}`;
  const ids = (of: ShardStatus[]): string => some(of.map((shard) => shard.id));
  return (
    <>
      <PublishingNotice {...publishing} />
      {warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {kitErrors.length > 0 && (
        <Notice tone="bad" title={`The origin kit cannot be reached on ${count(kitErrors.length, "shard")}.`}>
          A new ring or a handoff waits for its shards.
          {kitErrors.slice(0, KIT_ERRORS_SHOWN).map(({ shard, error }) => (
            <p key={shard}>
              {shard}: <samp>{error}</samp>
            </p>
          ))}
        </Notice>
      )}
      {failing.length > 0 && (
        <Notice tone="bad" title={`${are(failing)} failing:`}>
          {ids(failing)}.{" "}
          {healthChecks?.suspect &&
            "So many fail that the fault may be the prober's, and routers have not been told."}
        </Notice>
      )}
      {down.length > 0 && (
        <Notice tone="warn" title={`${are(down)} marked down:`}>
          {ids(down)}.
        </Notice>
      )}
    </>
  );
}
