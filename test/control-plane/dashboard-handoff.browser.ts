import { once } from "node:events";
import { serve } from "@hono/node-server";
import { expect, onTestFinished, test } from "vitest";
import { MemoryStorage, OriginKit } from "../../origin/index.ts";
import { shardToken } from "../../ring/digest.ts";
import { shard, storeSpec } from "../support/specs.ts";
import { SECRET } from "../support/store/admin.ts";
import { button, card, confirm, field, reads, row, useDashboard } from "./dashboard-support.ts";
import { createRing } from "./support.ts";

const { stack, open } = useDashboard({ secret: SECRET });

test("a manual handoff is staged, paused, and committed only once the fence is stated", async () => {
  const ring = await createRing(stack, "manual", storeSpec("manual"));
  const page = await open("ring=manual");
  const dialog = page.getByRole("dialog");
  await button(page, "Add a shard").click();
  await field(page, "Id").fill("d");
  await field(page, "URL").fill(shard("d").url);
  await button(page, "Preview").click();
  await reads(dialog, "This is staged first");
  await confirm(page, "Add d");
  const handoff = card(page, "Handoff waiting for you");
  await reads(handoff, "Slots to move 1,024 Arriving d Writes to these keys Flowing");

  await button(handoff, "Pause writes").click();
  await confirm(page, "Pause writes");
  await reads(handoff, "Writes to these keys Paused");

  await button(handoff, "Commit").click();
  await button(dialog, "Commit").click();
  expect(await dialog.locator("input:invalid").getAttribute("name")).toBe("fenced");
  expect(await ring.owners()).not.toContain("d");
  await dialog.getByRole("checkbox", { name: "the old holders are fenced" }).check();
  await confirm(page, "Commit");
  await reads(row(page, "d"), "25%");
  expect(await ring.owners()).toContain("d");
});

test("a located key is pinned, and its move is committed by itself", async () => {
  const key = "acme/eu 100%";
  const ring = await createRing(stack, "pins", storeSpec("pins", "ab"));
  const [from] = await ring.owners([key]);
  const to = from === "a" ? "b" : "a";
  const page = await open("ring=pins");
  await field(page, "Key").fill(key);
  await button(page, "Locate").click();
  await button(page, "Pin to a shard").click();
  await field(page, "Shard").fill(to);
  await button(page, "Preview").click();
  await confirm(page, `Pin the key to ${to}`);
  const moves = card(page, "Pins being moved");
  await reads(moves, `${key} ${from} → ${to}`);

  await button(moves, "Commit").click();
  await page.getByRole("checkbox").check();
  await confirm(page, "Commit");
  await reads(card(page, "Locate a key"), `goes to ${to} Placed by A pin`);
});

const stops = new Map<string, () => void>();

async function startKitShard(id: string, ready?: Promise<unknown>, ring = "auto") {
  const kit = new OriginKit({
    shard: id,
    token: await shardToken(SECRET, ring, id),
    storage: new MemoryStorage(),
  });
  const fetch = async (request: Request) => {
    await ready;
    return kit.handle(request, () => new Response());
  };
  const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  stops.set(`${ring} ${id}`, () => server.close().closeAllConnections());
  return { id, url: `http://127.0.0.1:${server.address().port}` };
}

test("an automatic handoff is drawn until it ends", async () => {
  const shards = [await startKitShard("a"), await startKitShard("b")];
  const ring = await createRing(stack, "auto", storeSpec("auto", "", { shards, handoff: "auto" }));
  await stack.published();
  const gate = new EventTarget();
  await ring.call("PUT", "/shards/c", await startKitShard("c", once(gate, "open")));

  const page = await open("ring=auto");
  const handoff = card(page, "Handoff in progress");
  await reads(handoff, /Slots moved 0 of 1,36\d Copied 0 B Time left Not yet known Arriving c/);
  expect(await handoff.getByRole("progressbar").getAttribute("max")).toMatch(/^136\d$/);
  expect(await button(handoff, "Commit").count()).toBe(0);

  gate.dispatchEvent(new Event("open"));
  await handoff.waitFor({ state: "detached" });
  await reads(row(page, "c"), /33\.\d%/);
});

test("a dead shard is removed only once its box is ticked, beside what is lost", async () => {
  const shards = await Promise.all([..."abc"].map((id) => startKitShard(id, undefined, "dead")));
  const ring = await createRing(stack, "dead", storeSpec("dead", "", { shards, handoff: "auto" }));
  await expect.poll(async () => (await ring.read("/status")).publishedVersion, { timeout: 30_000 }).toBe(1);
  stops.get("dead a")!();

  const page = await open("ring=dead");
  const dialog = page.getByRole("dialog");
  await button(page, "Change a").click();
  await button(dialog, "Remove").click();
  await reads(dialog, /Abandon a, and lose what only it has: .*slots/);
  await button(dialog, "Remove a").click();
  expect(await dialog.locator("input:invalid").getAttribute("name")).toBe("abandon:a");
  expect((await ring.read()).version).toBe(1);
  await dialog.getByRole("checkbox", { name: "Abandon a" }).check();
  await confirm(page, "Remove a");
  await reads(card(page, "History"), "gave up a");
});

test("a shard's move to a new address is drawn, and can be aborted", async () => {
  await createRing(stack, "moving", storeSpec("moving", "a"));
  const page = await open("ring=moving");
  const move = { shard: "a", from: shard("a").url, to: shard("a2").url, by: "root", error: "no answer" };
  await page.route("**/status", async (route) => {
    const status = await (await route.fetch()).json();
    const addressMoves = [{ ...move, at: new Date().toISOString() }];
    await route.fulfill({ json: { ...status, addressMoves, warnings: ["Nobody copies writes."] } });
  });
  const moves = card(page, "Shards moving to a new address");
  await reads(moves, /a: https:\/\/a\.example\.net → https:\/\/a2\.example\.net.*It is held up\. no answer/);
  await reads(page.getByRole("main"), "Nobody copies writes.");
  expect(await button(moves, "Abort").count()).toBe(1);
});

test("a ring that waits for a shard's kit says which shard", async () => {
  const shards = [await startKitShard("for-another-ring")];
  await createRing(stack, "waiting", storeSpec("waiting", "", { shards, handoff: "auto" }));
  const page = await open("ring=waiting");
  await reads(page.getByRole("alert"), /The origin kit cannot be reached on 1 shard.* for-another-ring: /);
});
