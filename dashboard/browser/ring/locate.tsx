import type { JSX } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Answer } from "../../../client/index.ts";
import { ClientContext, explain, type RingView } from "../api.ts";
import { pinKey } from "../change/changes.ts";
import { BeginContext } from "../change/dialog.tsx";
import { askPin } from "../change/questions.tsx";
import { Card, Fact } from "../parts/card.tsx";
import { Field, Form } from "../parts/form.tsx";
import { Notice } from "../parts/notice.tsx";

type Placement = Answer<"POST /v1/rings/{ring}/locate">["placements"][number];

/** Asks again with each new `status`, so that the answer is as fresh as the rest of the page. */
export function Locate({ ring, status }: RingView): JSX.Element {
  const client = useContext(ClientContext);
  const [asked, setAsked] = useState<{ key: string }>();
  const [{ placement, failure }, setAnswer] = useState<{ placement?: Placement; failure?: string }>({});

  useEffect(() => {
    if (!asked) return;
    let isCurrent = true;
    const options = { params: { ring: ring.name }, query: { explain: true }, body: { keys: [asked.key] } };
    client.call("POST /v1/rings/{ring}/locate", options).then(
      ({ placements }) => isCurrent && setAnswer({ placement: placements[0] }),
      (error) => isCurrent && setAnswer({ failure: explain(error) }),
    );
    return () => {
      isCurrent = false;
    };
  }, [asked, status]);

  return (
    <Card title="Locate a key">
      <div>
        <Form class="locate" onValues={({ key }) => setAsked({ key: key! })}>
          <Field
            label="Key"
            name="key"
            required
            hint={`As routers build it: ${ring.spec.key.join(", or else ")}`}
          />
          <button type="submit">Locate</button>
        </Form>
        <div aria-live="polite">{placement && <Found placement={placement} />}</div>
      </div>
      {failure && <Notice tone="bad">{failure}</Notice>}
    </Card>
  );
}

function Found({ placement }: { readonly placement: Placement }): JSX.Element {
  const begin = useContext(BeginContext);
  const { key, target, shards, hash, slot, pinned, failover = [] } = placement;
  const refusal = shards.length > 0 ? "is refused: its shard is marked down" : "is refused: it has no pin";
  return (
    <div class="found">
      <p class="headline">
        <code>{key}</code> {target === null ? refusal : `goes to ${target}`}
      </p>
      <dl class="facts inline">
        {pinned ? <Fact label="Placed by">A pin</Fact> : <Fact label="Slot">{slot}</Fact>}
        {shards.length > 0 && (
          <Fact label={shards.length > 1 ? "Holders, owner first" : "Owner"}>{shards.join(", ")}</Fact>
        )}
        {failover.length > 1 && <Fact label="Failover order">{failover.join(", ")}</Fact>}
        <Fact label="Hash">{hash}</Fact>
      </dl>
      <span class="actions">
        <button type="button" onClick={() => begin(askPin(key))}>
          Pin to a shard
        </button>
        {pinned && (
          <button type="button" onClick={() => begin(pinKey(key, null))}>
            Unpin
          </button>
        )}
      </span>
    </div>
  );
}
