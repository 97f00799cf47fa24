import { Refusal } from "../refusal.ts";

const BODY_BYTES_MAX = 8 * 1024 * 1024;

/** For a body that is passed on because the router is stale. A larger one is refused until it has caught up. */
export async function readBody(request: Request): Promise<ArrayBuffer> {
  const chunks: BlobPart[] = [];
  let bytes = 0;
  for await (const chunk of request.body ?? []) {
    bytes += chunk.length;
    if (bytes > BODY_BYTES_MAX)
      throw new Refusal(503, "stale_router", "this body must wait for the router to catch up");
    chunks.push(chunk);
  }
  return new Blob(chunks).arrayBuffer();
}
