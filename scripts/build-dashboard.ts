// Bundles the dashboard's browser code into strings in a module, so that any bundler can build the Worker.
import { readFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const BROWSER = "dashboard/browser";
const GENERATED = "dashboard/assets.generated.ts";

async function bundle(entryPoint: string): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [entryPoint],
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome123", "firefox120", "safari17.5"],
    write: false,
  });
  return outputFiles[0]!.text;
}

const preactLicense = await readFile("node_modules/preact/LICENSE", "utf8");
const assets = {
  page: await readFile(`${BROWSER}/index.html`, "utf8"),
  icon: await readFile(`${BROWSER}/icon.svg`, "utf8"),
  script: `${await bundle(`${BROWSER}/main.tsx`)}/*! Includes Preact.\n${preactLicense}*/\n`,
  styles: await bundle(`${BROWSER}/styles/index.css`),
};
const lines = Object.entries(assets).map(
  ([name, text]) => `export const ${name}: string = ${JSON.stringify(text)};\n`,
);
await writeFile(GENERATED, `// Made by scripts/build-dashboard.ts.\n${lines.join("")}`);
