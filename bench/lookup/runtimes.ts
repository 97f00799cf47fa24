import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import type { Cell } from "./cell.ts";

export type Runtime = (cell: Cell) => Promise<number>;

const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("cell.ts", import.meta.url))],
  bundle: true,
  platform: "node",
  format: "iife",
  globalName: "cell",
  write: false,
});
const script = outputFiles[0]!.text;

export async function inNode(cell: Cell, probe: "measure" | "allocation" = "measure"): Promise<number> {
  const report = `require("node:worker_threads").parentPort.postMessage(cell.${probe}(${JSON.stringify(cell)}))`;
  const [figure] = await once(new Worker(`${script};${report}`, { eval: true }), "message");
  return figure;
}

async function inWorkerd(cell: Cell): Promise<number> {
  const miniflare = new Miniflare({
    compatibilityDate: "2026-04-01",
    // For `hashring`, which takes its MD5 from node:crypto.
    compatibilityFlags: ["nodejs_compat"],
    modules: [
      {
        type: "ESModule",
        path: "cell.js",
        contents: `const require = process.getBuiltinModule; ${script}
          export default { fetch: () => Response.json(cell.measure(${JSON.stringify(cell)})) };`,
      },
    ],
  });
  try {
    return (await (await miniflare.dispatchFetch("http://bench/")).json()) as number;
  } finally {
    await miniflare.dispose();
  }
}

export const RUNTIMES: Record<string, Runtime> = { Node: inNode, workerd: inWorkerd };
