import { expect, onTestFinished, test } from "vitest";
import { startShards } from "../support/shards.ts";
import { cacheSpec, fleet, shard } from "../support/specs.ts";
import { TOKEN, until } from "../support/stack.ts";
import { button, card, field, reads, refresh, row, useDashboard } from "./dashboard-support.ts";
import { createRing } from "./support.ts";

const { stack, open } = useDashboard();
const STATUS = "**/status";

test("a link signs in and leaves no token behind, and the first ring opens by itself", async () => {
  const page = await open("");
  await reads(page.getByRole("main"), "No rings yet");
  expect(page.url()).toBe(`${stack.adminUrl}/`);

  await createRing(stack, "first", cacheSpec("first"));
  await page.reload();
  await reads(page.getByRole("heading", { level: 1 }), "first");

  await button(page, "Sign out").click();
  await page.reload();
  await field(page, "Token").waitFor();
  expect(
    JSON.stringify(await page.evaluate(() => [sessionStorage, localStorage, location.href])),
  ).not.toContain(TOKEN);
});

test("a wrong token is explained, and a revoked one signs out", async () => {
  const { id, token } = (await stack.admin("POST", "/v1/tokens", { name: "brief", scope: "read" })).body;
  const page = await open("rings", { token: "wrong" });
  await reads(page.getByRole("alert"), "That token is not valid");
  await field(page, "Token").fill(` ${token} `);
  await page.keyboard.press("Enter");
  await reads(page.getByRole("heading", { level: 1 }), "Rings");

  await stack.admin("DELETE", `/v1/tokens/${id}`);
  await reads(page.getByRole("heading", { level: 1 }), "Sign in");
});

test("shards are listed with their shares, states and leases, and a key is located", async () => {
  const shards = [shard("a", { weight: 2, zone: "fra" }), shard("b", { down: true })];
  const ring = await createRing(stack, "plain", cacheSpec("plain", "", { shards }));
  await ring.call("PUT", "/shards/c", { url: shard("c").url, leaseMs: 3_600_000 });
  const page = await open("rings");
  await reads(page.getByRole("listitem").filter({ hasText: "plain" }), /3 shards.*1 marked down/);
  await page.getByRole("link", { name: "plain" }).click();

  await reads(row(page, "a"), "a fra https://a.example.net Active Not checked 2 50%");
  await reads(row(page, "b"), "Marked down Not checked 1 25%");
  await reads(row(page, "c"), /Lease ends in \d+ min/);

  const picture = page.getByRole("figure").getByRole("img");
  const { width, height } = (await picture.boundingBox())!;
  await picture.hover({ position: { x: width * 0.9, y: height / 2 } });
  await reads(page.getByRole("figure"), "a 50% of the slots 50% by weight");

  const [{ slot, target }] = (await ring.call("POST", "/locate", { keys: ["/café 007"] })).body.placements;
  await field(page, "Key").fill("/café 007");
  await page.keyboard.press("Enter");
  await reads(card(page, "Locate a key"), `/café 007 goes to ${target} Slot ${slot} `);
});

test("health, traffic and the version seen at the edge come from real probes and requests", async () => {
  const [up, dead] = await startShards(["up", "dead"]);
  onTestFinished(() => up.stop().then(() => {}));
  await dead.stop();
  const health = { path: "/health", intervalMs: 1_000, fall: 1, rise: 1 };
  const ring = await createRing(stack, "live", { mode: "cache", health, shards: [up.spec, dead.spec] });
  await until("a router has reported, and both shards have been probed", async () => {
    await (await fetch(`${stack.routerUrl}/${Math.random()}`)).arrayBuffer();
    const { traffic, shards } = await ring.read("/status");
    return traffic && shards.every(({ health }) => health !== "unknown");
  });
  const page = await open("ring=live");
  await reads(page.getByRole("alert"), "1 shard is failing: dead.");
  await reads(row(page, "dead"), "Active Failing");
  await reads(row(page, "up"), "Active Healthy");
  await reads(card(page, "Balance and traffic"), /Requests [\d.]*[1-9][\d.]* \/s.*Seen at the edge v\d/);
});

test("the refresh can be paused, and a failed one keeps the data and tells its age", async () => {
  const ring = await createRing(stack, "paused", cacheSpec("paused"));
  const page = await open("");
  await page.clock.install();
  await page.goto(`${stack.adminUrl}/#ring=paused`);
  await row(page, "a").waitFor();
  await button(page, "Pause refresh").click();
  await ring.call("PUT", "/shards/d", { url: shard("d").url });
  await page.clock.fastForward("10:00");
  await reads(page.getByRole("banner"), "Updated 10 min ago");
  expect(await row(page, "d").count()).toBe(0);

  await page.route(STATUS, (route) => route.abort());
  await button(page, "Resume refresh").click();
  await reads(page.getByRole("alert"), "This page is out of date. The control plane did not answer");
  await reads(page.getByRole("banner"), "Updated 10 min ago");
  expect(await row(page, "a").count()).toBe(1);

  await page.unroute(STATUS);
  await page.clock.fastForward("01:00");
  await row(page, "d").waitFor();
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("publishing that is pending, failing or blocked is said in words", async () => {
  await createRing(stack, "unpublished", cacheSpec("unpublished"));
  const page = await open("ring=unpublished");
  await row(page, "a").waitFor();
  // A local KV does not fail, so each state is put into the real answer.
  for (const [state, words] of [
    ["pending", "A write is pending"],
    ["failing", /Publishing is failing\..*the cause/],
    ["blocked", /Publishing is blocked\..*the cause/],
  ]) {
    await page.route(STATUS, async (route) => {
      const status = await (await route.fetch()).json();
      await route.fulfill({ json: { ...status, publishing: { state, error: "the cause" } } });
    });
    await refresh(page);
    await reads(page.getByRole("main"), words);
  }
});

test("markup in a zone, a reason, a key or the address stays text", async () => {
  const markup = `<img src=x onerror="alert(1)"><b>&amp;`;
  const ring = await createRing(stack, "text", cacheSpec("text"));
  await ring.call("PATCH", `/shards/a?reason=${encodeURIComponent(markup)}`, { zone: markup });
  const page = await open("ring=text");
  await field(page, "Key").fill(markup);
  await page.keyboard.press("Enter");
  for (const place of [row(page, "a"), card(page, "History"), card(page, "Locate a key")])
    await reads(place, markup);
  expect(await page.locator("main :is(img, b)").count()).toBe(0);

  await page.goto(`${stack.adminUrl}/#ring=${encodeURIComponent(markup)}`);
  await reads(page.getByRole("alert"), "For a ring's name");
  expect(await page.title()).toBe(`${markup} · Ringway`);
});

test("1,000 shards fit a phone in the dark, trouble first, and can be paged, sorted and filtered", async () => {
  const shards = fleet(1_000, (i) => ({ weight: i === 500 ? 3 : 1, down: i === 777 }));
  await createRing(stack, "large", cacheSpec("large", "", { shards }));
  const page = await open("ring=large", { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  const table = card(page, "Shards");
  const first = table.getByRole("rowheader").first();
  await reads(first, /^s777 /);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  expect(await page.evaluate(() => document.querySelectorAll("*").length)).toBeLessThan(1_000);
  expect(await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).toBe("rgb(15, 18, 24)");

  await button(table, "Next").click();
  await reads(first, /^s14 /);
  await button(table, "Weight").click();
  await reads(first, /^s500 /);
  await field(page, "Filter shards").fill("S999");
  await reads(first, /^s999 /);
  await field(page, "Filter shards").fill("marked down");
  await reads(first, /^s777 /);
  await field(page, "Filter shards").fill("nothing like it");
  await reads(table, "No shard matches");
});
