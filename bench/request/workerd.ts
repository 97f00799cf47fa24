// Runs Workers side by side in one workerd process, and reads how much CPU that process has used.
import { readdirSync, readFileSync } from "node:fs";
import { build } from "esbuild";
import { Miniflare, type WorkerOptions } from "miniflare";
import { useOwnWorkerd } from "../../cli/dev/runtime.ts";

useOwnWorkerd();

export interface Workerd {
  readonly miniflare: Miniflare;
  readonly pid: number;
  cpuMs(): number;
  peakMiB(): number;
}

export async function bundle(entry: string): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
    external: ["crypto", "*.bin"],
    // hashring calls `require("crypto")`, which a module has no `require` for.
    banner: {
      js: entry.endsWith(".js")
        ? 'import nodeCrypto from "node:crypto"; const require = () => nodeCrypto;'
        : "",
    },
  });
  return outputFiles[0]!.text;
}

/** A direct socket and no outbound helper, so that none of miniflare's own Workers is in the way. */
export function worker(name: string, script: string, options: object = {}): WorkerOptions {
  return {
    name,
    script,
    modules: true,
    compatibilityDate: "2026-04-01",
    unsafeDirectSockets: [{ port: 0 }],
    stripCfConnectingIp: false,
    ...options,
  };
}

export async function startWorkerd(workers: WorkerOptions[]): Promise<Workerd> {
  const miniflare = new Miniflare({ cf: false, workers });
  await miniflare.ready;
  const read = (path: string): string => readFileSync(`/proc/${path}`, "utf8");
  const children = read(`self/task/${process.pid}/children`).trim().split(" ");
  const pid = children.findLast((child) => read(`${child}/comm`).startsWith("workerd"));
  return {
    miniflare,
    pid: Number(pid),
    cpuMs: () =>
      readdirSync(`/proc/${pid}/task`).reduce(
        (sum, thread) => sum + Number.parseInt(read(`${pid}/task/${thread}/schedstat`), 10) / 1e6,
        0,
      ),
    peakMiB: () => Number(/VmHWM:\s*(\d+)/.exec(read(`${pid}/status`))![1]) / 1024,
  };
}
