import { expect, test } from "vitest";
import { callShard } from "../../protocol/call.ts";

test.each([
  ["never answers", () => new Promise<Response>(() => {})],
  ["never ends its body", async () => new Response(new ReadableStream())],
])("a call to a shard that %s times out, though nothing heeds its signal", async (_, send) => {
  await expect(callShard(send, { name: "pull", body: {}, timeoutMs: 1 })).rejects.toThrow(
    "no answer in 1 ms",
  );
});
