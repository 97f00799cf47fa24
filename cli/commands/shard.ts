import type { Body } from "../../client/index.ts";
import { type ChangeInput, change, type Write } from "../change.ts";
import { Failure } from "../failure.ts";
import type { Terminal } from "../output/terminal.ts";

interface ShardInput extends ChangeInput {
  readonly id: string;
  readonly url?: string;
  readonly weight?: number;
  readonly zone?: string;
  readonly binding?: string;
  readonly label?: string;
}

function about({ ring, id }: ShardInput, write: Write): Write & { params: { id: string } } {
  return { ...write, params: { ring, id } };
}

export function add(input: ShardInput, terminal: Terminal): Promise<void> {
  const { ring, id, url, weight, zone, binding, label } = input;
  if (url === undefined)
    throw new Failure(
      "A shard needs a URL.",
      `For example: ringway shard add ${ring} ${id} https://${id}.example.net`,
    );
  const body = { url, weight, zone, binding, label };
  return change(input, terminal, async (client, write) => {
    const outcome = await client.call("PUT /v1/rings/{ring}/shards/{id}", { ...about(input, write), body });
    // The call would replace the shard, and a mistyped id must not point a live shard somewhere else.
    if (outcome.plan.changes.some(({ action, shard }) => action === "change" && shard === id)) {
      throw new Failure(
        `Ring ${ring} has a shard ${id} already. Nothing was changed.`,
        `Change it with: ringway shard set ${ring} ${id}`,
      );
    }
    return outcome;
  });
}

function patch(
  input: ShardInput,
  terminal: Terminal,
  body: Body<"PATCH /v1/rings/{ring}/shards/{id}">,
): Promise<void> {
  return change(input, terminal, (client, write) =>
    client.call("PATCH /v1/rings/{ring}/shards/{id}", { ...about(input, write), body }),
  );
}

export function set(input: ShardInput, terminal: Terminal): Promise<void> {
  const [zone, binding, label] = [input.zone, input.binding, input.label].map((text) =>
    text === "" ? null : text,
  );
  const body = { url: input.url, weight: input.weight, zone, binding, label };
  if (Object.values(body).every((value) => value === undefined)) {
    throw new Failure("There is nothing to set.", "Give --url, --weight, --zone, --binding or --label.");
  }
  return patch(input, terminal, body);
}

export function down(input: ShardInput, terminal: Terminal): Promise<void> {
  return patch(input, terminal, { down: true });
}

export function up(input: ShardInput, terminal: Terminal): Promise<void> {
  return patch(input, terminal, { down: false });
}

export function demote(input: ShardInput, terminal: Terminal): Promise<void> {
  return change(input, terminal, (client, write) =>
    client.call("POST /v1/rings/{ring}/shards/{id}/demote", about(input, write)),
  );
}

export function remove(input: ShardInput, terminal: Terminal): Promise<void> {
  return change(input, terminal, (client, write) =>
    client.call("DELETE /v1/rings/{ring}/shards/{id}", about(input, write)),
  );
}
