import type { Browser, BrowserContextOptions, Locator, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "../support/browser.ts";
import { TOKEN } from "../support/stack.ts";
import { useStack } from "./support.ts";

const WAIT_MS = 30_000;

/** One control plane and one browser for a test file. */
export function useDashboard(options?: Parameters<typeof useStack>[0]) {
  const stack = useStack(options);
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());

  /** A fresh tab. The test fails if the page throws, breaks its policy or calls another host. */
  async function open(
    fragment: string,
    { token = TOKEN, ...options }: BrowserContextOptions & { token?: string } = {},
  ) {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(WAIT_MS);
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      // Chromium logs each refused call.
      if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
        faults.push(message.text());
    });
    page.on(
      "request",
      (request) => request.url().startsWith(`${stack.adminUrl}/`) || faults.push(request.url()),
    );
    onTestFinished(async () => {
      await page.unrouteAll({ behavior: "ignoreErrors" });
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(`${stack.adminUrl}/#${[token && `token=${token}`, fragment].filter(Boolean).join("&")}`);
    return page;
  }
  return { stack, open };
}

export const button = (within: Page | Locator, name: string) =>
  within.getByRole("button", { name, exact: true });
export const field = (within: Page | Locator, label: string) => within.getByLabel(label, { exact: true });
export const card = (page: Page, name: string) => page.getByRole("region", { name });
export const row = (page: Page, id: string) =>
  page.getByRole("row").filter({ has: button(page, `Change ${id}`) });

/** Waits until it reads so, with each run of white space as one space. */
export function reads(locator: Locator, text: string | RegExp) {
  return expect
    .poll(async () => (await locator.innerText()).replace(/\s+/g, " "), { timeout: WAIT_MS })
    .toMatch(text);
}

/** Presses the open dialog's button, and waits until the change has been made. */
export async function confirm(page: Page, name: string) {
  await button(page.getByRole("dialog"), name).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** Resuming reads at once, which spares a test the wait for the next refresh. */
export async function refresh(page: Page) {
  await button(page, "Pause refresh").click();
  await button(page, "Resume refresh").click();
}
