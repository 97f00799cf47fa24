import { option, type Usage, wholeNumber } from "./define.ts";

export const SETUP: readonly Usage[] = [
  {
    syntax: "init [file]",
    summary: "Write a commented starter spec, by default to ring.jsonc",
    examples: ["init", "init users.yaml --mode store"],
    options: [
      option("--mode <mode>", "whether shards own their data").choices(["cache", "store"]).default("cache"),
    ],
    load: async () => (await import("../commands/init.ts")).init,
  },
  {
    syntax: "dev",
    summary: "Run the router and the control plane on this machine",
    examples: ["dev --demo"],
    options: [
      option("--port <port>", "the router's port", wholeNumber).default(8787),
      option("--admin-port <port>", "the control plane's port", wholeNumber).default(8788),
      option("--state <dir>", "where state is kept (default: in .ringway)"),
      option("--demo", "start a few shards, a ring and some traffic"),
    ],
    load: async () => (await import("../dev/run.ts")).runDev,
  },
];
