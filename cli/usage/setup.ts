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
  {
    syntax: "deploy",
    summary: "Deploy both Workers to Cloudflare, or upgrade them in place",
    examples: ["deploy", "deploy --dry-run", "deploy --config staging.deploy.jsonc"],
    options: [
      option("--name <name>", "the router's name; the control plane is NAME-control (default: ringway)"),
      option("-c, --config <file>", "your routes and bindings (default: ringway.deploy.jsonc, if it exists)"),
      option("--dry-run", "build both Workers and print the steps, with no account"),
      option("--force", "go ahead even if a deployed Worker loses bindings"),
    ],
    load: async () => (await import("../commands/deploy.ts")).deploy,
  },
];
