import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { cacheSpec, shard, someKeys } from "../support/specs.ts";
import { button, card, confirm, field, reads, row, useDashboard } from "./dashboard-support.ts";
import { createRing } from "./support.ts";

const { stack, open } = useDashboard();

async function openRing(name: string, ids = "abc", options = {}) {
  const ring = await createRing(stack, name, cacheSpec(name, ids));
  const page = await open(`ring=${name}`, options);
  return { ring, page, dialog: page.getByRole("dialog") };
}

async function previewWeight(page: Page, id: string, weight: number) {
  await button(page, `Change ${id}`).click();
  await field(page, "Weight").fill(String(weight));
  await button(page, "Preview").click();
}

test("by keyboard alone, a shard is drawn before it is added, and focus comes back", async () => {
  const { ring, page, dialog } = await openRing("keyboard");
  const keys = async (...names: string[]) => {
    for (const name of names) await page.keyboard.press(name);
  };
  await row(page, "a").waitFor();
  await keys("Tab", "Enter");
  await dialog.waitFor();
  await keys("d", "Tab");
  await page.keyboard.type(shard("d").url);
  await keys("Enter");

  await reads(dialog, "25% of the keys would move");
  await reads(dialog.getByRole("list", { name: "From" }), /^(\w 33\.\d% → 25% ?){3}$/);
  await reads(dialog.getByRole("list", { name: "To" }), "d 0% → 25%");
  expect(await dialog.locator("svg path").count()).toBe(3);
  expect((await ring.read()).version).toBe(1);

  await keys("Tab", "Tab");
  await page.keyboard.type("more room");
  await keys("Enter");
  await reads(row(page, "d"), "25%");
  await reads(card(page, "History"), /v2 add d.*more room/);
  expect(await page.evaluate(() => document.activeElement!.textContent)).toBe("Add a shard");
});

test("bad input is explained, is kept for mending, and replaces no shard", async () => {
  const { ring, page, dialog } = await openRing("input");
  await button(page, "Add a shard").click();
  await field(page, "Id").fill("a");
  await field(page, "URL").fill("ftp://d.example.net");
  await button(page, "Preview").click();
  await reads(dialog, 'already has a shard "a"');

  await field(page, "Id").fill("d");
  await button(page, "Preview").click();
  await reads(dialog.getByRole("alert"), /Nothing was changed.*http/);
  await button(page, "Back").click();
  expect(await field(page, "URL").inputValue()).toBe("ftp://d.example.net");
  await page.keyboard.press("Escape");
  await dialog.waitFor({ state: "detached" });
  expect((await ring.read()).version).toBe(1);
});

test("a change to a ring that has moved on is refused, and previewed again", async () => {
  const { ring, page, dialog } = await openRing("stale");
  await previewWeight(page, "a", 2);
  await reads(dialog, "Planned from version 1");
  await ring.call("PATCH", "/shards/a", { zone: "fra" });
  await button(dialog, "Change a").click();
  await reads(dialog, "The ring has changed since the preview");
  expect((await ring.read()).spec.shards[0].weight).toBe(1);

  await button(dialog, "Preview again").click();
  await confirm(page, "Change a");
  expect((await ring.read()).spec.shards[0]).toMatchObject({ weight: 2, zone: "fra" });
});

test("a write whose answer is lost is sent again and made once", async () => {
  const { ring, page, dialog } = await openRing("lost");
  await previewWeight(page, "a", 2);
  await button(dialog, "Change a").waitFor();
  const keys: unknown[] = [];
  page.on("request", (sent) => sent.method() === "PATCH" && keys.push(sent.headers()["idempotency-key"]));
  await page.route("**/shards/a?*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button(dialog, "Change a").click();
  await reads(dialog, "may or may not have been made");
  await confirm(page, "Send again");
  await reads(page.getByRole("main"), "Committed as version 2");
  expect(keys).toEqual([expect.any(String), keys[0]]);
  expect((await ring.read()).version).toBe(2);
});

test("a large move waits for its own confirmation", async () => {
  const { ring, page, dialog } = await openRing("force");
  await previewWeight(page, "a", 100);
  await button(dialog, "Change a").click();
  expect(await dialog.locator("input:invalid").getAttribute("name")).toBe("force");
  expect((await ring.read()).version).toBe(1);

  await dialog.getByRole("checkbox").check();
  await confirm(page, "Change a");
  await reads(row(page, "a"), "100 98%");
});

test("a shard is marked down, removed, and brought back by a rollback", async () => {
  const { ring, page, dialog } = await openRing("undo", "abcd");
  const owners = await ring.owners();
  for (const [choice, words, title] of [
    ["Mark down", "No slot would move", "Mark d down"],
    ["Remove", "d 25% → 0%", "Remove d"],
  ]) {
    await button(page, "Change d").click();
    await button(dialog, choice).click();
    await reads(dialog, words);
    await confirm(page, title);
  }
  await row(page, "d").waitFor({ state: "detached" });

  await button(page, "Roll back to version 1").click();
  await reads(dialog, "d 0% → 25%");
  await confirm(page, "Roll back to version 1");
  await reads(row(page, "d"), "Active");
  expect(await ring.owners()).toEqual(owners);
});

test("a deleted ring comes back from its history", async () => {
  const ring = await createRing(stack, "gone", cacheSpec("gone"));
  await ring.call("DELETE", "?force=true");
  const page = await open("rings");
  await page.getByRole("link", { name: "gone" }).click();
  await reads(page.getByRole("main"), "This ring has been deleted");
  await button(page, "Roll back to version 1").click();
  await confirm(page, "Roll back to version 1");
  await row(page, "a").waitFor();
});

test("a change in steps shows its progress, and can be aborted", async () => {
  const { ring, page } = await openRing("steps");
  await previewWeight(page, "a", 2);
  await field(page, "Steps").fill("4");
  await field(page, "Seconds apart").fill("3600");
  await confirm(page, "Change a");
  await reads(card(page, "Change in steps"), /Steps done 1 of 4 Next step in \d+ min/);

  await button(page, "Abort").click();
  await confirm(page, "Abort");
  expect((await ring.read("/status")).handoff).toBeNull();
});

test("uneven load is shown, rebalanced after a preview, and returned to even slots", async () => {
  const ring = await createRing(stack, "load", cacheSpec("load", "abc", { seed: 1 }));
  const owners = await ring.owners();
  await ring.call("POST", "/load", {
    keys: someKeys(300).map((key, i) => [key, owners[i] === "a" ? 4_000 : 1_000]),
  });
  const { load } = await ring.read("/status");
  const peak = `${load.peak.toFixed(2)}×`;
  const page = await open("ring=load");
  await reads(row(page, "a"), peak);
  await reads(card(page, "Hot keys and slots"), `${load.hotKeys[0].hash} a`);

  await button(page, "Rebalance").click();
  await reads(page.getByRole("dialog"), `from ${peak} to 1.0`);
  await confirm(page, "Rebalance");
  await reads(row(page, "a"), /1\.0\d×/);

  await button(page, "Return to even slots").click();
  await confirm(page, "Return to even slots");
  await reads(row(page, "a"), /33\.\d%/);
});

test("a token that can only read sees the ring, and is told why it cannot change it", async () => {
  const { token } = (await stack.admin("POST", "/v1/tokens", { name: "viewer", scope: "read" })).body;
  const { page, dialog } = await openRing("viewed", "abc", { token });
  await previewWeight(page, "a", 2);
  await reads(dialog, /This token cannot make changes here\. .*scope "write".*has "read"/);
  expect(await button(dialog, "Change a").count()).toBe(0);
});
