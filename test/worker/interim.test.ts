import { expect, test } from "vitest";
import { startShard } from "../support/shards.ts";
import { useRouter } from "./harness.ts";

const router = useRouter();

test.each([
  ["an interim response", (response) => response.writeEarlyHints({ link: "</a.css>; rel=preload" })],
  ["a status past 599", (response) => response.writeHead(999)],
])("%s from a shard is a clear error of the router's own", async (_, begin) => {
  const shard = await startShard("a", (_, response) => {
    begin(response);
    response.end("ok");
  });
  await router.publish({ r: { mode: "cache", exposeShard: true, shards: [shard.spec] } });
  expect(await router.call("/x")).toMatchObject({ status: 502, code: "shard_failed" });
  expect(shard.requests).toEqual(["GET /x"]);
  await shard.stop();
});
