import type { JSX } from "preact";
import { useContext } from "preact/hooks";
import type { History } from "../api.ts";
import { rollBack } from "../change/changes.ts";
import { BeginContext } from "../change/dialog.tsx";
import { percent } from "../format.ts";
import { Card } from "../parts/card.tsx";
import { usePages } from "../parts/pager.tsx";
import { Time } from "../parts/time.tsx";

const VERSIONS_A_PAGE = 5;
/** The summaries of these actions do not say what was done. */
const LEADS: Partial<Record<History["versions"][number]["action"], string>> = {
  stage: "staged: ",
  commit: "committed ",
  pause: "paused ",
  resume: "resumed ",
  rollback: "rolled ",
  lease: "lease: ",
};

export function HistoryCard({ versions }: History): JSX.Element {
  const begin = useContext(BeginContext);
  const { shown, pager } = usePages(versions, VERSIONS_A_PAGE);
  return (
    <Card title="History">
      <ol class="rows">
        {shown.map(({ version, action, summary, reason, moved, by, at }) => (
          <li key={version}>
            <span class="version">v{version}</span>
            <div>
              <p class="summary">
                {LEADS[action]}
                {summary}
                {reason && <q>{reason}</q>}
              </p>
              <p class="note">
                {by} · <Time at={at} />
                {moved > 0 && ` · ${percent(moved)} of the keys`}
              </p>
            </div>
            {version !== versions[0]!.version && action !== "delete" && (
              <button
                type="button"
                class="link"
                aria-label={`Roll back to version ${version}`}
                onClick={() => begin(rollBack(version))}
              >
                Roll back
              </button>
            )}
          </li>
        ))}
      </ol>
      {pager}
    </Card>
  );
}
