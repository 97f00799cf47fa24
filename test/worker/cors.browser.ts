import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { launchChromium } from "../support/browser.ts";
import { startShard, useRouter } from "./harness.ts";

const router = useRouter();

test("a cross-origin call with its key in a header works through the router as it does directly", async () => {
  const [site, shard] = await Promise.all([startShard("site"), startShard("a")]);
  site.answer(200, { "content-type": "text/html" }, "<title>App</title>");
  shard.handler = async (request, response) => {
    response.writeHead(200, {
      "access-control-allow-origin": site.url,
      "access-control-allow-headers": "x-tenant",
      "access-control-allow-methods": "PUT",
    });
    response.end(`${request.headers["x-tenant"]} ${await text(request)}`);
  };
  await router.publish({ api: { mode: "store", key: ["{header:x-tenant}"], shards: [shard.spec] } });
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(site.url);
  for (const origin of [shard.url, router.url().origin]) {
    const answer = await page.evaluate(
      async (url) =>
        (await fetch(url, { method: "PUT", headers: { "x-tenant": "acme" }, body: "hello" })).text(),
      `${origin}/notes`,
    );
    expect([answer, shard.requests.splice(0)]).toEqual(["acme hello", ["OPTIONS /notes", "PUT /notes"]]);
  }
});
