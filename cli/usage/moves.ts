import { idList, option, type Usage } from "./define.ts";
import { CHANGING, FENCED, READING, STAGING, TIMEOUT } from "./options.ts";

const pin = (): Promise<typeof import("../commands/pin.ts")> => import("../commands/pin.ts");
const staged = (): Promise<typeof import("../commands/staged.ts")> => import("../commands/staged.ts");

const VERBS = {
  commit: (what: string): string => `Make ${what} live`,
  abort: (what: string): string => `Drop ${what}`,
  pause: (what: string): string => `Have routers refuse writes for ${what}`,
  resume: (what: string): string => `Let writes through again for ${what}`,
};

/** The same four verbs end a ring's handoff and a pin's. */
function verbs(group: string, syntax: string, example: string, what: string): Usage[] {
  return (Object.keys(VERBS) as (keyof typeof VERBS)[]).map((verb) => ({
    syntax: `${group}${verb} ${syntax}`,
    summary: VERBS[verb](what),
    examples: [`${group}${verb} ${example}${verb === "commit" ? " --fenced" : ""}`],
    options: verb === "commit" ? [FENCED, ...CHANGING] : CHANGING,
    load: async () => (await staged()).act(verb),
  }));
}

export const MOVES: readonly Usage[] = [
  {
    syntax: "moves <ring>",
    summary: "List the hash ranges that a staged change moves",
    examples: ["moves users --json"],
    load: async () => (await staged()).moves,
  },
  ...verbs("", "<ring>", "users", "a staged change"),
  {
    syntax: "wait <ring>",
    summary: "Follow steps or an automatic handoff to the end",
    examples: ["wait users --timeout 30m"],
    options: [TIMEOUT],
    load: async () => (await staged()).wait,
  },
  { syntax: "pin", summary: "Put chosen keys on chosen shards", examples: ["pin set tenants acme eu-1"] },
  {
    syntax: "pin set <ring> <key> <shard>",
    summary: "Pin a key to a shard",
    examples: ["pin set tenants acme eu-1"],
    options: STAGING,
    load: async () => (await pin()).set,
  },
  {
    syntax: "pin remove <ring> <key>",
    summary: "Unpin a key",
    examples: ["pin remove tenants acme"],
    options: STAGING,
    load: async () => (await pin()).remove,
  },
  {
    syntax: "pin list <ring>",
    summary: "List the pins, and those being moved",
    examples: ["pin list tenants"],
    load: async () => (await pin()).list,
  },
  {
    syntax: "pin load <ring> <file>",
    summary: "Set the pins in a CSV or JSON Lines file; others stay",
    examples: ["pin load tenants cells.csv --column tenant --shard-column cell"],
    options: [
      ...READING,
      option("--shard-column <name>", "the column that holds the shard's id").default("shard"),
      ...STAGING,
    ],
    load: async () => (await pin()).load,
  },
  ...verbs("pin ", "<ring> <key>", "tenants acme", "a key's move"),
  {
    syntax: "verify <ring>",
    summary: "Find records that are misplaced or differ between holders",
    examples: ["verify orders", "verify orders --repair"],
    options: [
      option("--repair", "mend them, and take back a shard that has lost its disk"),
      option(
        "--abandon <id>",
        "with --repair: give up what only this shard had, and its misplaced records",
        idList,
      ),
      option("--rehome <id>", "with --repair: move this shard's misplaced records to their holders", idList),
    ],
    load: async () => (await import("../commands/verify.ts")).verify,
  },
];
