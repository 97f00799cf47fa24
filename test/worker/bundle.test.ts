import { build } from "esbuild";
import { expect, test } from "vitest";

test("the router is at most 62 KiB minified, and holds no package", async () => {
  const { outputFiles, metafile } = await build({
    entryPoints: ["worker/index.ts"],
    bundle: true,
    minify: true,
    format: "esm",
    metafile: true,
    write: false,
  });
  expect(outputFiles[0].contents.length).toBeLessThanOrEqual(62 * 1024);
  expect(Object.keys(metafile.inputs).filter((path) => path.includes("node_modules"))).toEqual([]);
});
