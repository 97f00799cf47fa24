// Shows a change's dry run, and makes exactly that change or none.
import type { JSX } from "preact";
import { useContext, useLayoutEffect, useState } from "preact/hooks";
import { ApiError, type Outcome } from "../../../client/index.ts";
import { ClientContext, explain, isRefusal } from "../api.ts";
import { Field, Form } from "../parts/form.tsx";
import { Notice } from "../parts/notice.tsx";
import type { Change } from "./changes.ts";
import { Preview } from "./preview.tsx";

type Values = Partial<Record<string, string>>;

/** Starts the name of each box that abandons a shard. */
const ABANDON = "abandon:";

interface Props {
  readonly change: Change;
  readonly ring: string;
  readonly isCache: boolean;
  readonly onBack?: () => void;
  onSending(isSending: boolean): void;
  onDone(outcome: Outcome): void;
}

interface Progress {
  readonly previewed?: { readonly outcome: Outcome; readonly idempotencyKey: string };
  /** What went with the write, while it is under way or its fate is unknown. */
  readonly sent?: Values;
  readonly error?: unknown;
}

export function Review({ change, ring, isCache, onBack, onSending, onDone }: Props): JSX.Element {
  const client = useContext(ClientContext);
  const [{ previewed, sent, error }, setProgress] = useState<Progress>({});

  async function preview(): Promise<void> {
    setProgress({});
    try {
      const outcome = await change.send(client, ring, { query: { dryRun: true } });
      setProgress({ previewed: { outcome, idempotencyKey: crypto.randomUUID() } });
    } catch (error) {
      setProgress({ error });
    }
  }

  async function write(values: Values): Promise<void> {
    const { outcome, idempotencyKey } = previewed!;
    setProgress({ previewed, sent: values });
    onSending(true);
    try {
      const query = queryOf(values);
      onDone(await change.send(client, ring, { query, ifMatch: outcome.fromVersion, idempotencyKey }));
    } catch (error) {
      // A shard may have gone quiet since the preview, and the next one has its box.
      if (isRefusal(error, "stale_version") || isRefusal(error, "data_loss")) setProgress({ error });
      else setProgress({ previewed, error, sent: mayHaveBeenMade(error) ? values : undefined });
    } finally {
      onSending(false);
    }
  }

  useLayoutEffect(() => void preview(), [change]);

  const outcome = previewed?.outcome;
  const canWrite = outcome !== undefined && outcome.result !== "unchanged";
  const isSending = sent !== undefined && !error;
  return (
    <Form onValues={(values) => canWrite && !isSending && write(sent ?? values)}>
      {!outcome && !error && <p class="empty">Working out what would move…</p>}
      {outcome && <Preview outcome={outcome} effect={change.effect} />}
      {canWrite && (
        <fieldset disabled={sent !== undefined}>
          <Options offersSteps={isCache && change.takesSteps === true && outcome.plan.moveCount > 0} />
          {outcome.needsForce && (
            <Confirmation name="force">
              This moves more than Ringway allows by default, or sends a store's requests elsewhere. Force it.
            </Confirmation>
          )}
          {outcome.plan.lost
            .filter(({ shard }) => outcome.needsAbandon.includes(shard))
            .map(({ shard, detail }, i) => (
              <Confirmation key={i} name={ABANDON + shard}>
                {`Abandon ${shard}, and lose what only it has: ${detail}`}
              </Confirmation>
            ))}
          {change.needsFence && (
            <Confirmation name="fenced">
              I have copied the data, and the old holders are fenced: they refuse the keys that move. Without
              that, writes from routers that learn of this late are lost.
            </Confirmation>
          )}
        </fieldset>
      )}
      {error !== undefined && <Failure error={error} isUnknown={sent !== undefined} />}
      <footer>
        {onBack && !sent && (
          <button type="button" onClick={onBack}>
            Back
          </button>
        )}
        {!outcome && error !== undefined && !isRefusal(error, "forbidden") && (
          <button type="button" onClick={preview}>
            Preview again
          </button>
        )}
        {canWrite && (
          <button
            type="submit"
            class={outcome.needsForce || outcome.needsAbandon.length > 0 ? "danger" : "primary"}
            aria-disabled={isSending}
          >
            {isSending ? "Sending…" : sent ? "Send again" : change.title}
          </button>
        )}
      </footer>
    </Form>
  );
}

function queryOf(values: Values): Parameters<Change["send"]>[2]["query"] {
  const { reason, force, steps, everySeconds } = values;
  const abandon = Object.keys(values).flatMap((name) =>
    name.startsWith(ABANDON) ? name.slice(ABANDON.length) : [],
  );
  return {
    abandon: abandon.length > 0 ? abandon : undefined,
    reason: reason || undefined,
    force: force !== undefined,
    ...(Number(steps) > 1 && { steps: Number(steps), everyMs: Number(everySeconds) * 1000 }),
  };
}

function mayHaveBeenMade(error: unknown): boolean {
  return !(error instanceof ApiError) || error.status >= 500 || error.code === "request_in_progress";
}

function Options({ offersSteps }: { readonly offersSteps: boolean }): JSX.Element {
  return (
    <div class="fields options">
      <Field label="Reason, for the history" name="reason" maxLength={500} />
      {offersSteps && (
        <>
          <Field label="Steps" name="steps" type="number" min={1} max={1000} defaultValue="1" required />
          <Field label="Seconds apart" name="everySeconds" type="number" min={1} defaultValue="60" required />
        </>
      )}
    </div>
  );
}

function Confirmation({ name, children }: { readonly name: string; readonly children: string }): JSX.Element {
  return (
    <label class="notice warn confirmation">
      <input type="checkbox" name={name} required />
      {children}
    </label>
  );
}

function Failure({
  error,
  isUnknown,
}: {
  readonly error: unknown;
  readonly isUnknown: boolean;
}): JSX.Element {
  if (isUnknown) {
    return (
      <Notice tone="bad" title="The change may or may not have been made.">
        {explain(error)} Sending it again is safe: it cannot be made twice.
      </Notice>
    );
  }
  if (isRefusal(error, "forbidden")) {
    return (
      <Notice tone="bad" title="This token cannot make changes here.">
        {explain(error)} Nothing was changed. Sign in with a token that can write.
      </Notice>
    );
  }
  if (isRefusal(error, "stale_version")) {
    return (
      <Notice tone="bad" title="The ring has changed since the preview.">
        Nothing was done. Preview again to see what this would move now.
      </Notice>
    );
  }
  return (
    <Notice tone="bad" title="Nothing was changed.">
      {explain(error)}
    </Notice>
  );
}
