// The built command as users run it: a process a time, against both Workers on workerd.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { packageRoot } from "../cli/package-root.ts";
import { startStack, TOKEN } from "../test/support/stack.ts";
import { median, printTable } from "./support/figures.ts";

const MAIN = join(packageRoot, "dist/cli/main.js");
const STARTS = 15;
const MILLION = 1_000_000;
// The peak comes from /proc, because `maxRSS` also counts the parent's memory at the fork.
const REPORT_USAGE = `process.on("exit", () => {
  const fs = require("fs");
  const peakKib = Number(/VmHWM:\\s*(\\d+)/.exec(fs.readFileSync("/proc/self/status", "utf8"))[1]);
  fs.writeSync(3, JSON.stringify({ ...process.resourceUsage(), peakKib }));
})`;

interface Cost {
  readonly wallMs: number;
  readonly cpuMs: number;
  readonly peakMib: number;
}

type Measure = (...args: string[]) => Promise<Cost>;

function measuring(dir: string, env: NodeJS.ProcessEnv): Measure {
  const preload = join(dir, "usage.cjs");
  writeFileSync(preload, REPORT_USAGE);
  return async (...args) => {
    const startedAt = performance.now();
    const child = spawn(process.execPath, ["--require", preload, ...args], {
      env,
      cwd: dir,
      stdio: ["ignore", "ignore", "inherit", "pipe"],
    });
    const [usage, [code]] = await Promise.all([text(child.stdio[3] as Readable), once(child, "close")]);
    if (code !== 0) throw new Error(`${args.join(" ")} failed`);
    const { userCPUTime, systemCPUTime, peakKib } = JSON.parse(usage);
    return {
      wallMs: performance.now() - startedAt,
      cpuMs: (userCPUTime + systemCPUTime) / 1000,
      peakMib: peakKib / 1024,
    };
  };
}

async function starting(measure: Measure, dir: string): Promise<void> {
  writeFileSync(join(dir, "empty.cjs"), "");
  const cases = {
    "Node, an empty script": ["empty.cjs"],
    "`--help`": [MAIN, "--help"],
    "`apply --help`": [MAIN, "apply", "--help"],
  };
  const costs = Object.values(cases).map((): Cost[] => []);
  for (let round = 0; round < STARTS; round++) {
    for (const [i, args] of Object.values(cases).entries()) costs[i]!.push(await measure(...args));
  }
  const medians = costs.map(
    (runs) => [median(runs.map((run) => run.wallMs)), median(runs.map((run) => run.cpuMs))] as const,
  );
  printTable(
    ["Start", "Wall ms", "CPU ms", "Wall, over Node's", "CPU, over Node's"],
    Object.keys(cases).map((name, i) => [
      name,
      ...medians[i]!.map((ms) => ms.toFixed(0)),
      ...medians[i]!.map((ms, kind) => `${(ms / medians[0]![kind]!).toFixed(2)}x`),
    ]),
  );
}

function writeRows(path: string, millions: number, header: string, rowOf: (i: number) => string): void {
  writeFileSync(path, header);
  for (let start = 0; start < millions * MILLION; start += MILLION) {
    appendFileSync(path, Array.from({ length: MILLION }, (_, i) => rowOf(start + i)).join(""));
  }
}

export default async function bench(): Promise<void> {
  const dir = mkdtempSync(join(tmpdir(), "ringway-bench-"));
  const stack = await startStack();
  try {
    const measure = measuring(dir, { RINGWAY_URL: stack.adminUrl, RINGWAY_TOKEN: TOKEN });
    await starting(measure, dir);
    for (const millions of [1, 10])
      writeRows(
        join(dir, `${millions}m.csv`),
        millions,
        "key,name,score\n",
        (i) => `user-${i},n${i % 997},${i % 100}\n`,
      );
    writeRows(join(dir, "quoted.csv"), 1, '"key";"name"\r\n', (i) => `"user-${i}";"é ""${i % 997}"""\r\n`);
    writeRows(join(dir, "1m.jsonl"), 1, "", (i) => `{"key":"user-${i}","score":${i % 100}}\n`);

    const rows: (string | number)[][] = [];
    for (const count of [100, 10_000]) {
      const ring = `r${count}`;
      const shards = Array.from({ length: count }, (_, i) => ({
        id: `s${i}`,
        url: `https://s${i}.example.net`,
      }));
      writeFileSync(
        join(dir, "spec.json"),
        JSON.stringify({ mode: "cache", routes: [`${ring}.test/*`], shards }, null, 2),
      );
      const commands = [
        "apply RING -f spec.json -y",
        "shard set RING s0 --weight 2 -y",
        "status RING",
        "locate RING key",
        "locate RING --file 1m.csv",
        "load RING 1m.csv",
        "partition RING 1m.csv --out out",
        ...(count === 100
          ? [
              "partition RING quoted.csv --out out",
              "partition RING 1m.jsonl --out out",
              "partition RING 10m.csv --out out",
            ]
          : []),
      ];
      for (const command of commands) {
        const { wallMs, cpuMs, peakMib } = await measure(MAIN, ...command.replace("RING", ring).split(" "));
        rows.push([
          `\`${command}\``,
          count,
          ...[wallMs, cpuMs].map((ms) => (ms / 1000).toFixed(2)),
          peakMib.toFixed(0),
        ]);
        rmSync(join(dir, "out"), { recursive: true, force: true });
      }
    }
    printTable(["Command", "Shards", "Wall s", "CPU s", "Peak MiB"], rows);
  } finally {
    await stack.stop();
    rmSync(dir, { recursive: true, force: true });
  }
}
