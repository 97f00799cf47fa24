import { build } from "esbuild";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";

// Nothing else in `npm test` or `tsc` reads these, so a rename elsewhere could break them unnoticed.
test("the benchmarks and long runs import only what exists", async () => {
  const entryPoints = globSync(["bench/*.ts", "test/long/*.ts"], {
    ignore: ["bench/index.ts", "**/*.test.ts"],
  });
  const options = {
    bundle: true,
    format: "esm",
    platform: "node",
    packages: "external",
    write: false,
  } as const;
  const { errors, outputFiles } = await build({
    ...options,
    entryPoints,
    outdir: "unused",
    logLevel: "silent",
  });
  expect([errors, outputFiles.length]).toEqual([[], entryPoints.length]);
});
