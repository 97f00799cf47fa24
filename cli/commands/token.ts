import { randomUUID } from "node:crypto";
import type { Answer } from "../../client/index.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { table } from "../output/format.ts";
import type { Terminal } from "../output/terminal.ts";

type Token = Answer<"GET /v1/tokens">["tokens"][number];

interface CreateInput extends Pick<Token, "name" | "scope"> {
  readonly ring?: string[];
  readonly id?: string[];
  readonly host?: string[];
  readonly expires?: number;
}

export async function create(
  { name, scope, ring, id, host, expires }: CreateInput,
  terminal: Terminal,
): Promise<void> {
  const expiresAt = expires === undefined ? undefined : new Date(Date.now() + expires).toISOString();
  const body = { name, scope, rings: ring, ids: id, hosts: host, expiresAt };
  const made = await connect(terminal).call("POST /v1/tokens", { body, idempotencyKey: randomUUID() });
  if (made.token === undefined) {
    throw new Failure(
      "The token was made, but the answer with its secret was lost.",
      `Run "ringway token revoke ${made.id}", then make another.`,
    );
  }
  terminal.note(`Made token ${made.id}. Its secret is shown only this once.`);
  terminal.result(made, () => [made.token!]);
}

export async function list(_: object, terminal: Terminal): Promise<void> {
  const found = await connect(terminal).call("GET /v1/tokens");
  const rows = found.tokens.map(({ id, name, scope, rings, ids, hosts, expiresAt }) => [
    id,
    name,
    scope,
    rings?.join() ?? "all",
    ids?.join(),
    hosts?.join(),
    expiresAt ?? "never",
  ]);
  terminal.result(found, () =>
    rows.length > 0
      ? table(["ID", "NAME", "SCOPE", "RINGS", "SHARDS", "HOSTS", "EXPIRES"], rows)
      : ["There are no tokens but the root token."],
  );
}

export async function revoke({ id }: Pick<Token, "id">, terminal: Terminal): Promise<void> {
  const token = await connect(terminal).call("DELETE /v1/tokens/{id}", {
    params: { id },
    idempotencyKey: randomUUID(),
  });
  terminal.result(token, () => [`Revoked token ${token.id}, ${JSON.stringify(token.name)}.`]);
}
