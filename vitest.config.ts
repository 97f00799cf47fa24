import { defineConfig } from "vitest/config";

// Tests that need Chromium run apart, so that `npm test` needs nothing but Node.
export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === "browser" ? "test/**/*.browser.ts" : "test/**/*.test.ts"],
    // Files share a process, so wrangler, miniflare and the Workers' bundles load once per core.
    isolate: false,
    maxWorkers: "100%",
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
}));
