// Builds dist/: the command and the package's exports. The Workers themselves are bundled from source.
import { chmod, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";
import { specJsonSchema } from "../ring/build/spec/schema.ts";

await import("./build-dashboard.ts");
await rm("dist/chunks", { recursive: true, force: true });
await build({
  entryPoints: [
    "cli/main.ts",
    "ring/index.ts",
    "worker/index.ts",
    "control-plane/index.ts",
    "client/index.ts",
    "origin/index.ts",
    "origin/node/index.ts",
    "origin/conformance.ts",
  ],
  outdir: "dist",
  outbase: ".",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  packages: "external",
});
await chmod("dist/cli/main.js", 0o755);
await writeFile("dist/spec.schema.json", `${JSON.stringify(specJsonSchema(), null, 2)}\n`);
