import { defineConfig } from "vitest/config";

// Tests that need Chromium or PostgreSQL run apart, so that `npm test` needs nothing but Node.
export default defineConfig(({ mode }) => ({
  test: {
    include: [`test/**/*.${mode}.ts`],
    // Files share a process, so wrangler, miniflare and the Workers' bundles load once per core.
    isolate: false,
    maxWorkers: "100%",
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
}));
