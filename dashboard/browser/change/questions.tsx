import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RingDetail, ShardStatus } from "../api.ts";
import { Field, Form } from "../parts/form.tsx";
import { Notice } from "../parts/notice.tsx";
import { addShard, type Change, demoteShard, editShard, markShard, pinKey, removeShard } from "./changes.ts";
import type { Question } from "./dialog.tsx";

type Propose = (change: Change) => void;

export function askNewShard(ring: RingDetail): Question {
  return { title: "Add a shard", form: (propose) => <NewShardForm {...{ ring, propose }} /> };
}

function NewShardForm({
  ring,
  propose,
}: {
  readonly ring: RingDetail;
  readonly propose: Propose;
}): JSX.Element {
  const [takenId, setTakenId] = useState<string>();
  return (
    <Form
      onValues={({ id, url, weight, zone }) => {
        // The same call would replace that shard.
        const isTaken = [ring, ring.staged].some((each) =>
          each?.spec.shards.some((shard) => shard.id === id),
        );
        setTakenId(isTaken ? id : undefined);
        if (!isTaken) propose(addShard(id!, { url: url!, weight: Number(weight), zone: zone || undefined }));
      }}
    >
      <Field
        label="Id"
        name="id"
        required
        pattern="(?!\.+$)[\w.\-]+"
        hint="Letters, digits, dots, dashes and underscores. Keys belong to the id, so it outlives the URL."
      />
      <ShardFields weight={1} />
      {takenId && <Notice tone="bad">The ring already has a shard "{takenId}". Choose another id.</Notice>}
      <Actions />
    </Form>
  );
}

export function askShardChange({ spec }: RingDetail, shard: ShardStatus): Question {
  const { id, down } = shard;
  const shortcuts = {
    [down ? "Mark up" : "Mark down"]: markShard(id, !down, spec.mode),
    ...(spec.replicas > 1 && { Demote: demoteShard(id) }),
    Remove: removeShard(id),
  };
  const form = (propose: Propose): JSX.Element => (
    <Form
      onValues={({ url, weight, zone = "" }) =>
        // Only what was edited, so that another operator's change to another field stands.
        propose(
          editShard(id, {
            ...(url !== shard.url && { url }),
            ...(Number(weight) !== shard.weight && { weight: Number(weight) }),
            ...(zone !== (shard.zone ?? "") && { zone: zone || null }),
          }),
        )
      }
    >
      <ShardFields {...shard} />
      <Actions>
        {Object.entries(shortcuts).map(([label, change]) => (
          <button key={label} type="button" onClick={() => propose(change)}>
            {label}
          </button>
        ))}
      </Actions>
    </Form>
  );
  return { title: `Shard ${id}`, form };
}

export function askPin(key: string): Question {
  const form = (propose: Propose): JSX.Element => (
    <Form onValues={({ shard }) => propose(pinKey(key, shard!.trim()))}>
      <pre>{key}</pre>
      <Field label="Shard" name="shard" required hint="The id of the shard that is to have this key." />
      <Actions />
    </Form>
  );
  return { title: "Pin a key", form };
}

function ShardFields({ url, weight, zone }: Partial<ShardStatus>): JSX.Element {
  return (
    <>
      <Field label="URL" name="url" type="url" required defaultValue={url} placeholder="https://" />
      <div class="fields">
        <Field
          label="Weight"
          name="weight"
          type="number"
          min={0}
          step="any"
          required
          defaultValue={String(weight)}
          hint="Against the others. 0 holds no slots."
        />
        <Field label="Zone" name="zone" defaultValue={zone} hint="Optional. Keeps a slot's holders apart." />
      </div>
    </>
  );
}

function Actions({ children }: { readonly children?: JSX.Element[] }): JSX.Element {
  return (
    <footer>
      <span class="actions">{children}</span>
      <button type="submit" class="primary">
        Preview
      </button>
    </footer>
  );
}
