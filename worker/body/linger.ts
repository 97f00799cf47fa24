// The runtime closes a client's connection when the answer ends before the upload does. The reset that follows
// can cost the client its answer, so the answer's end waits while the rest is read and dropped, as nginx does it.
import { type Platform, waitAtMost } from "../platform.ts";
import type { Inflow } from "./inflow.ts";
import { ignore, openPipe } from "./pipe.ts";

const LINGER_MS = 10_000;
const SILENCE_MS = 500;

/** The same answer, for a client that is still sending. */
export async function linger(response: Response, inflow: Inflow, platform: Platform): Promise<Response> {
  const { body, headers, status } = response;
  const isEncoded = headers.has("content-encoding");
  // Copying an encoded body has the runtime compress it anew, which would hold a stream's events back.
  if (status === 101 || (isEncoded && status < 300)) return response;
  if (!body) {
    await drain(inflow, platform);
    return response;
  }
  const length = isEncoded ? null : headers.get("content-length");
  const { body: copy, writable } = openPipe(length === null ? undefined : Number(length));
  body
    .pipeTo(writable, { preventClose: true })
    .then(() => drain(inflow, platform))
    .then(() => writable.close())
    // The pipe has passed the failure on to the client.
    .catch(ignore);
  return new Response(copy, response);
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
