// Every write that the dashboard can make. One function serves for both the dry run and the real call.
import type { Body, CallOptions, Client, Outcome } from "../../../client/index.ts";

type WriteOptions = Pick<
  CallOptions<"POST /v1/rings/{ring}/rollback">,
  "query" | "ifMatch" | "idempotencyKey"
>;

export interface Change {
  /** Names the dialog, and the button that makes the change. */
  readonly title: string;
  /** What it does that a plan cannot show. */
  readonly effect?: string;
  /** It loses writes unless the operator has fenced the old holders. */
  readonly needsFence?: boolean;
  /** In a cache ring it can be made in steps. */
  readonly takesSteps?: boolean;
  send(client: Client, ring: string, options: WriteOptions): Promise<Outcome>;
}

type NewShard = Body<"PUT /v1/rings/{ring}/shards/{id}">;
type ShardPatch = Body<"PATCH /v1/rings/{ring}/shards/{id}">;

export function addShard(id: string, body: NewShard): Change {
  return {
    title: `Add ${id}`,
    takesSteps: true,
    send: (client, ring, options) =>
      client.call("PUT /v1/rings/{ring}/shards/{id}", { ...options, params: { ring, id }, body }),
  };
}

export function editShard(id: string, body: ShardPatch): Change {
  return {
    title: `Change ${id}`,
    takesSteps: true,
    send: (client, ring, options) =>
      client.call("PATCH /v1/rings/{ring}/shards/{id}", { ...options, params: { ring, id }, body }),
  };
}

export function markShard(id: string, down: boolean, mode: "cache" | "store"): Change {
  const whileDown =
    mode === "cache"
      ? "Its keys fail over to the other shards."
      : "Requests that only it can answer fail until it is marked up.";
  return {
    ...editShard(id, { down }),
    title: `Mark ${id} ${down ? "down" : "up"}`,
    effect: down ? `It keeps its slots and gets no requests. ${whileDown}` : "It gets requests again.",
  };
}

export function removeShard(id: string): Change {
  return {
    title: `Remove ${id}`,
    takesSteps: true,
    send: (client, ring, options) =>
      client.call("DELETE /v1/rings/{ring}/shards/{id}", { ...options, params: { ring, id } }),
  };
}

export function demoteShard(id: string): Change {
  return {
    title: `Demote ${id}`,
    effect: "It keeps its copies, and other holders become the owners of its slots.",
    send: (client, ring, options) =>
      client.call("POST /v1/rings/{ring}/shards/{id}/demote", { ...options, params: { ring, id } }),
  };
}

export function rollBack(version: number): Change {
  return {
    title: `Roll back to version ${version}`,
    effect: "That version's spec and table come back, as a new version.",
    takesSteps: true,
    send: (client, ring, options) =>
      client.call("POST /v1/rings/{ring}/rollback", { ...options, params: { ring }, body: { version } }),
  };
}

export function rebalance(even: boolean): Change {
  return {
    title: even ? "Return to even slots" : "Rebalance",
    effect: even
      ? "Slots follow weight again, and no key is spread."
      : "Load goes on arriving, so the slots that move may differ a little from these.",
    takesSteps: true,
    send: (client, ring, { query, ...options }) =>
      client.call("POST /v1/rings/{ring}/rebalance", {
        ...options,
        params: { ring },
        query: { ...query, even },
      }),
  };
}

export function pinKey(key: string, shard: string | null): Change {
  return {
    title: shard === null ? "Unpin the key" : `Pin the key to ${shard}`,
    // In the body, any key can be named; in a path, "." and ".." cannot.
    send: (client, ring, options) =>
      client.call("PATCH /v1/rings/{ring}/pins", {
        ...options,
        params: { ring },
        body: { pins: { [key]: shard } },
      }),
  };
}

const EFFECTS = {
  commit: "Routers send the keys to their new holders as they learn of it.",
  abort: "What has not moved yet stays where it is, and what has moved stays moved.",
  pause:
    "Routers answer writes to the keys being moved with 503. They learn of it late, so it does not replace the fence.",
  resume: "Routers let writes through again, to the old holders.",
};

export type Decision = keyof typeof EFFECTS;

export const DECISION_NAMES: Record<Decision, string> = {
  commit: "Commit",
  abort: "Abort",
  pause: "Pause writes",
  resume: "Resume writes",
};

/** On the ring's staged change and its moves to new addresses, or with `key`, on the move of that pin. */
export function decide(decision: Decision, mode: "cache" | "store", key?: string): Change {
  const needsFence = decision === "commit" && mode === "store";
  return {
    title: DECISION_NAMES[decision],
    effect:
      key === undefined ? EFFECTS[decision] : `For the key ${JSON.stringify(key)}. ${EFFECTS[decision]}`,
    needsFence,
    send(client, ring, given) {
      // The dry run needs it too. The real call is not offered until the operator has stated it.
      const options = { ...given, query: { ...given.query, ...(needsFence && { fenced: true }) } };
      return key === undefined
        ? client.call(`POST /v1/rings/{ring}/${decision}`, { ...options, params: { ring } })
        : client.call(`POST /v1/rings/{ring}/pins/{key}/${decision}`, { ...options, params: { ring, key } });
    },
  };
}
