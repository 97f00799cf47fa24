// What the application gets of a request.
import type { IncomingMessage } from "node:http";
import { headersOf } from "../../origin/node/messages.ts";
import { PEER_HEADER } from "../../origin/peers.ts";
import { Refusal } from "../../origin/refusal.ts";
import { TOKEN_HEADER } from "../../protocol/names.ts";

/** The agent has answered `Expect`. The others are secrets, which an application might log. */
const WITHHELD = new Set([TOKEN_HEADER, PEER_HEADER, "expect"]);

export function headersFor(incoming: IncomingMessage): [string, string][] {
  return headersOf(incoming).filter(([name]) => !WITHHELD.has(name.toLowerCase()));
}

export function unreachable(error: NodeJS.ErrnoException): Response {
  const detail =
    error.code === "ECONNREFUSED"
      ? "the application is not running"
      : "the application did not answer; it may have done the work";
  return new Refusal(502, "application_unreachable", detail).response();
}
