// The dashboard in Chromium, against the control plane on workerd: until a page is drawn, and each refresh.
import type { Browser } from "playwright-core";
import { launchChromium } from "../test/support/browser.ts";
import { cacheSpec, fleet, someKeys } from "../test/support/specs.ts";
import { type Stack, startStack, TOKEN } from "../test/support/stack.ts";
import { median, printTable } from "./support/figures.ts";

const ROUNDS = 5;
const FLEETS = [3, 100, 1_000, 10_000];
const RINGS = 100;

/** Runs in the page. Notes the time of the frame after each arrival of data, which renews the bar's time. */
const WATCH = `{
  let shown;
  window.drawn = () => new Promise((resolve) => { window.onDrawn = resolve; });
  window.firstDrawn = drawn();
  new MutationObserver(() => {
    const at = document.querySelector(".age time")?.dateTime;
    if (at === shown) return;
    shown = at;
    const resolve = onDrawn;
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  }).observe(document, { subtree: true, childList: true, attributes: true });
}`;

/** Coming back into view starts a refresh. */
const REFRESH = `(async () => {
  const [start, end] = [performance.now(), drawn()];
  document.dispatchEvent(new Event("visibilitychange"));
  return (await end) - start;
})()`;

async function measure(browser: Browser, url: string): Promise<string[]> {
  const rounds: number[][] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const page = await browser.newPage();
    await page.addInitScript(WATCH);
    await page.goto(url);
    const loadMs = await page.evaluate<number>("firstDrawn");
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
    const refreshMs = await page.evaluate<number>(REFRESH);
    const { metrics } = await devtools.send("Performance.getMetrics");
    const cpuMs = metrics.find(({ name }) => name === "TaskDuration")!.value * 1000;
    rounds.push([loadMs, refreshMs, cpuMs, await page.locator("*").count()]);
    await page.close();
  }
  return rounds[0]!.map((_, column) => median(rounds.map((round) => round[column]!)).toFixed(0));
}

async function write(stack: Stack, method: string, path: string, json: object): Promise<void> {
  const { status, body } = await stack.admin(method, `/v1/rings/${path}`, json);
  if (status >= 300) throw new Error(`${method} ${path}: ${JSON.stringify(body)}`);
}

export default async function dashboard(): Promise<void> {
  const browser = await launchChromium();
  const stack = await startStack();
  try {
    const link = `${stack.adminUrl}/#token=${TOKEN}`;
    const keys = someKeys(50_000).map((key, i) => [key, Math.ceil(1e5 / (i + 1) ** 0.8)]);
    const rows: string[][] = [];
    for (const count of FLEETS) {
      const ring = `fleet${count}`;
      await write(stack, "PUT", ring, cacheSpec(ring, "", { shards: fleet(count) }));
      await write(stack, "POST", `${ring}/load`, { keys });
      await stack.published();
      rows.push([
        `${count.toLocaleString("en-US")} shards`,
        ...(await measure(browser, `${link}&ring=${ring}`)),
      ]);
    }
    for (let i = FLEETS.length; i < RINGS; i++) await write(stack, "PUT", `r${i}`, cacheSpec(`r${i}`));
    await stack.published();
    rows.push([`${RINGS} rings`, ...(await measure(browser, `${link}&rings`))]);
    printTable(["Page", "Load, no cache (ms)", "Refresh (ms)", "Refresh, page's CPU (ms)", "Elements"], rows);
  } finally {
    await browser.close();
    await stack.stop();
  }
}
