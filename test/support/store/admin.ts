import type { Answer, Client } from "../../../client/index.ts";

export const SECRET = "a secret for tests of the origin kit";
export const RING = "r";
export const RING_PATH = `/v1/rings/${RING}`;
export const STORE = { mode: "store", handoff: "auto", key: ["{segment:2}"] } as const;
export const REPLICATING = { replicas: 3, shardsReplicate: true } as const;
export const SINGLE = { replicas: 1, writes: "primary", reads: "primary" } as const;
export const QUORUMS = { replicas: 3, writes: "majority", reads: "majority" } as const;

/** Whether a ring's status shows no pending change of any kind. */
export const isIdle = ({ handoff, pinMoves, addressMoves = [] }) =>
  handoff === null && pinMoves.length + addressMoves.length === 0;

type Step = Answer<"POST /v1/rings/{ring}/verify">;

export type Consents = { abandon?: string[]; rehome?: string[] };

/** Every step of a verification, added up. */
export async function verifyAll(client: Client, repair = false, ring = RING, consents: Consents = {}) {
  const total = {
    records: 0,
    found: 0,
    findings: [] as Step["findings"],
    unreachable: [] as Step["unreachable"],
    unmended: [] as Step["unmended"],
    isPartial: false,
  };
  let cursor: Step["cursor"] | undefined;
  do {
    const options = {
      params: { ring },
      query: { repair, ...consents },
      body: { cursor: cursor ?? undefined },
    };
    const step = await client.call("POST /v1/rings/{ring}/verify", options);
    total.records += step.records;
    total.found += step.found;
    total.findings.push(...step.findings);
    total.unreachable.push(...step.unreachable);
    total.unmended.push(...step.unmended);
    total.isPartial ||= step.isPartial === true;
    cursor = step.cursor;
  } while (cursor);
  return total;
}
