// The calls about the control plane as a whole.
import { refuseIfAny } from "../../ring/build/spec/fields.ts";
import { backupJson, readBackup } from "../core/backup/document.ts";
import { adopt, overwrite, type Recovering, restore } from "../core/backup/recover.ts";
import { readStored } from "../core/publish/stored.ts";
import { listTokens, mintToken, requireToken, revokeToken, storeToken } from "./access/tokens.ts";
import type { Call, Handlers } from "./call.ts";
import type { adminOperations } from "./contract/admin.ts";
import { chunksOf, jsonResponse, streamOf } from "./messages.ts";

const BACKUP_BYTES_MAX = 128 * 2 ** 20;

async function recovering(call: Call<"POST /v1/snapshot/adopt">): Promise<Recovering> {
  const { reason, ...consent } = call.query;
  const terms = { ...consent, author: { by: call.caller.name, reason } };
  return { ...call, stored: await readStored(call.plane), terms };
}

export const adminHandlers: Handlers<keyof typeof adminOperations> = {
  "GET /v1/tokens": ({ plane }) => ({ tokens: listTokens(plane) }),

  "POST /v1/tokens": async ({ plane, body, query, commit }) => {
    for (const field of ["ids", "hosts"] as const) {
      if ((body.scope === "register") === (body[field] !== undefined)) continue;
      refuseIfAny([
        {
          pointer: `/${field}`,
          detail: 'ids and hosts are required with the scope "register", and mean nothing without it',
        },
      ]);
    }
    const minted = await mintToken(plane, body);
    return commit(() => {
      if (query.dryRun) return { body: minted.token };
      storeToken(plane, minted);
      return { status: 201, body: { ...minted.token, token: minted.secret }, replay: minted.token };
    });
  },

  "DELETE /v1/tokens/{id}": ({ plane, params, query, commit }) =>
    commit(() => {
      const token = requireToken(plane, params.id);
      if (!query.dryRun) revokeToken(plane, params.id);
      return { body: token };
    }),

  "GET /v1/backup": ({ plane }) => jsonResponse(streamOf(backupJson(plane))),

  "POST /v1/restore": (call) =>
    readBackup(call.plane, chunksOf(call.request, BACKUP_BYTES_MAX), async (records) => {
      const context = await recovering(call);
      return call.commit(() => ({ body: restore(context, records) }));
    }),

  "POST /v1/snapshot/adopt": async (call) => {
    const context = await recovering(call);
    return call.commit(() => ({ body: adopt(context) }));
  },

  "POST /v1/snapshot/overwrite": async (call) => {
    const context = await recovering(call);
    return call.commit(() => ({ body: overwrite(context) }));
  },
};
