// The runtime closes a client's connection when the answer ends before the upload does. The reset that follows
// can cost the client its answer, so the answer's end waits while the rest is read and dropped, as nginx does it.
import { type Platform, waitAtMost } from "../platform.ts";
import { FREE_BYTES, type Inflow } from "./inflow.ts";
import { ignore, openPipe } from "./pipe.ts";

const LINGER_MS = 10_000;
const SILENCE_MS = 500;

/** The same answer, for a client that is still sending. */
export async function linger(answer: Response, inflow: Inflow, platform: Platform): Promise<Response> {
  const { status } = answer;
  // Copying an encoded body has the runtime compress it anew, which would hold a stream's events back.
  if (status === 101 || (status < 300 && answer.headers.has("content-encoding"))) return answer;
  const isLost = status >= 400 && answer.body && (await breaksOff(answer.clone(), platform));
  const response = isLost ? withoutBody(answer) : answer;
  const { body, headers } = response;
  if (!body) {
    await drain(inflow, platform);
    return response;
  }
  const length = headers.has("content-encoding") ? null : headers.get("content-length");
  const { body: copy, writable } = openPipe(length === null ? undefined : Number(length));
  body
    .pipeTo(writable, { preventClose: true })
    .then(() => drain(inflow, platform))
    .then(() => writable.close())
    // The pipe has passed the failure on to the client.
    .catch(ignore);
  const lingering = new Response(copy, response);
  lingering.headers.delete("connection");
  return lingering;
}

/** When a shard refuses an upload and closes, the runtime may lose the refusal's body. Its status still holds. */
function withoutBody(refusal: Response): Response {
  const bare = new Response(new Uint8Array(0), refusal);
  bare.headers.delete("content-encoding");
  bare.headers.set("content-length", "0");
  return bare;
}

/** Looks only at the start of the body, and not for long. */
async function breaksOff({ body }: Response, platform: Platform): Promise<boolean> {
  const reader = body!.getReader();
  let isBroken = false;
  const readStart = async (): Promise<void> => {
    for (let bytes = 0; bytes < FREE_BYTES; ) bytes += (await reader.read()).value?.length ?? Infinity;
  };
  const read = readStart().catch(() => {
    isBroken = true;
  });
  await waitAtMost(platform, SILENCE_MS, read);
  reader.cancel().catch(ignore);
  return isBroken;
}

async function drain(inflow: Inflow, platform: Platform): Promise<void> {
  const deadline = platform.now() + LINGER_MS;
  for (let hasMore = true; hasMore && platform.now() < deadline; ) {
    hasMore = false;
    const skipped = inflow.skip().then((isMore) => {
      hasMore = isMore;
    });
    await waitAtMost(platform, SILENCE_MS, skipped);
  }
  inflow.release();
}
