import { durationMs, option, repeated, type Usage } from "./define.ts";
import { CONFIRMING } from "./options.ts";

const token = (): Promise<typeof import("../commands/token.ts")> => import("../commands/token.ts");
const recovery = (): Promise<typeof import("../commands/recovery.ts")> => import("../commands/recovery.ts");

export const ADMIN: readonly Usage[] = [
  { syntax: "token", summary: "Manage tokens", examples: ["token create ci --scope write --ring web"] },
  {
    syntax: "token create <name>",
    summary: "Make a token and print its secret, once",
    examples: [
      "token create ci --scope write --ring web --expires 90d",
      'token create gpus --scope register --ring pool --id "gpu-*" --host "*.pool.example.net"',
    ],
    options: [
      option("--scope <scope>", "what it may do")
        .choices(["read", "write", "admin", "register"])
        .default("read"),
      option("--ring <ring>", "a ring that it is limited to; repeat for more", repeated),
      option("--id <pattern>", "scope register: shard ids that it may lease", repeated),
      option("--host <pattern>", "scope register: hosts that their URLs may have", repeated),
      option("--expires <time>", "how long it lasts", durationMs),
    ],
    load: async () => (await token()).create,
  },
  {
    syntax: "token list",
    summary: "List the tokens",
    examples: ["token list"],
    load: async () => (await token()).list,
  },
  {
    syntax: "token revoke <id>",
    summary: "Revoke a token",
    examples: ["token revoke 3f9c2a71d04b8e65"],
    load: async () => (await token()).revoke,
  },
  {
    syntax: "backup [file]",
    summary: "Save every ring, its table and its history",
    examples: ["backup rings.json", "backup | gzip > rings.json.gz"],
    options: [option("--force", "replace the file if it exists")],
    load: async () => (await recovery()).backup,
  },
  {
    syntax: "restore <file>",
    summary: "Replace all rings with a backup's",
    examples: ["restore rings.json"],
    options: CONFIRMING,
    load: async () => (await recovery()).restore,
  },
  {
    syntax: "snapshot",
    summary: "Recover when KV is ahead of the control plane",
    examples: ["snapshot adopt"],
  },
  {
    syntax: "snapshot adopt",
    summary: "Take the rings that the routers have as the truth",
    examples: ["snapshot adopt --dry-run"],
    options: CONFIRMING,
    load: async () => (await recovery()).adopt,
  },
  {
    syntax: "snapshot overwrite",
    summary: "Publish the control plane's rings over them",
    examples: ["snapshot overwrite --dry-run"],
    options: CONFIRMING,
    load: async () => (await recovery()).overwrite,
  },
];
