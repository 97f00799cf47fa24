import { decimal, option, type Usage } from "./define.ts";
import { ABANDON, CHANGING, MOVING, STAGING, STEPPING } from "./options.ts";

const ring = (): Promise<typeof import("../commands/ring.ts")> => import("../commands/ring.ts");
const shard = (): Promise<typeof import("../commands/shard.ts")> => import("../commands/shard.ts");

const FILE = option(
  "-f, --file <file>",
  "the spec, as JSON (comments allowed) or YAML; - is standard input",
).makeOptionMandatory();
const SHARD_FIELDS = [
  option("--weight <weight>", "its share of the keys, relative to the others", decimal),
  option("--zone <zone>", "a slot's holders are kept in distinct zones"),
  option("--binding <name>", "fetch through this service, VPC or mTLS binding"),
  option("--label <label>", "what nginx and ketama placements hash"),
];

export const RINGS: readonly Usage[] = [
  {
    syntax: "plan <ring>",
    summary: "Show what applying a spec would change and move",
    examples: ["plan web -f ring.jsonc"],
    options: [FILE, option("--detailed-exitcode", "exit with 2 if there are changes"), ABANDON, ...STEPPING],
    load: async () => (await ring()).plan,
  },
  {
    syntax: "apply <ring>",
    summary: "Create or change a ring from a spec",
    examples: [
      "apply web -f ring.jsonc",
      'apply web -f ring.yaml --yes --if-version 7 --reason "add capacity"',
    ],
    options: [FILE, ...MOVING],
    load: async () => (await ring()).apply,
  },
  { syntax: "shard", summary: "Change one shard", examples: ["shard add web d https://d.example.net"] },
  {
    syntax: "shard add <ring> <id> [url]",
    summary: "Add a shard",
    examples: ["shard add web d https://d.example.net --weight 2 --steps 10 --every 1m"],
    options: [option("--url <url>", "another way to give its URL"), ...SHARD_FIELDS, ...MOVING],
    load: async () => (await shard()).add,
  },
  {
    syntax: "shard set <ring> <id>",
    summary: 'Change a shard; "" removes a zone, binding or label',
    examples: ["shard set web d --weight 0.5"],
    options: [option("--url <url>", "its new address, which moves no key"), ...SHARD_FIELDS, ...MOVING],
    load: async () => (await shard()).set,
  },
  {
    syntax: "shard down <ring> <id>",
    summary: "Send a shard no requests; it keeps its slots",
    examples: ['shard down web d --reason "new disk"'],
    options: CHANGING,
    load: async () => (await shard()).down,
  },
  {
    syntax: "shard up <ring> <id>",
    summary: "Send a shard requests again",
    examples: ["shard up web d"],
    options: CHANGING,
    load: async () => (await shard()).up,
  },
  {
    syntax: "shard demote <ring> <id>",
    summary: "Make other holders the owners of a shard's slots",
    examples: ["shard demote users d"],
    options: STAGING,
    load: async () => (await shard()).demote,
  },
  {
    syntax: "shard remove <ring> <id>",
    summary: "Remove a shard and share out its slots",
    examples: ["shard remove web d"],
    options: MOVING,
    load: async () => (await shard()).remove,
  },
  {
    syntax: "rollback <ring> <version>",
    summary: "Bring back a version's spec and table",
    examples: ["rollback web 6"],
    options: MOVING,
    load: async () => (await ring()).rollback,
  },
  {
    syntax: "delete <ring>",
    summary: "Delete a ring",
    examples: ["delete web --force"],
    options: CHANGING,
    load: async () => (await ring()).deleteRing,
  },
  {
    syntax: "rebalance <ring>",
    summary: "Even out the load that has been reported",
    examples: ["rebalance web --moved-max 0.05", "rebalance web --even"],
    options: [
      option("--even", "undo every rebalance: slots by weight again"),
      option("--moved-max <fraction>", "the largest fraction of the slots that may move", decimal),
      ...MOVING,
    ],
    load: async () => (await ring()).rebalance,
  },
];
