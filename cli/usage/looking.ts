import { option, repeated, type Usage } from "./define.ts";
import { READING } from "./options.ts";

const inspect = (): Promise<typeof import("../commands/inspect.ts")> => import("../commands/inspect.ts");

export const LOOKING: readonly Usage[] = [
  {
    syntax: "status [ring]",
    summary: "List the rings, or show one's shards, health and traffic",
    examples: ["status", "status web"],
    load: async () => (await inspect()).status,
  },
  {
    syntax: "history <ring>",
    summary: "Show who changed what",
    examples: ["history web"],
    load: async () => (await inspect()).history,
  },
  {
    syntax: "show <ring>",
    summary: "Print a ring's spec, without its pins",
    examples: ["show web > ring.json"],
    load: async () => (await inspect()).show,
  },
  {
    syntax: "locate [ring] [keys...]",
    summary: "Show where keys or a request go, and why",
    examples: [
      "locate web /users/1 /users/2",
      'locate --url https://api.example.com/orders -H "x-tenant: acme"',
      "locate users --file users.csv --column id",
    ],
    options: [
      option("--url <url>", "a request, which finds its own ring and is not sent"),
      option("-H, --header <header>", 'one of its headers, as "Name: value"', repeated),
      option("-d, --data <body>", "its body"),
      option("-X, --method <method>", "its method"),
      option("--ip <address>", "its client's address"),
      option("-f, --file <file>", "keys: one a line, CSV or JSON Lines; - is standard input"),
      ...READING,
    ],
    load: async () => (await import("../commands/locate.ts")).locate,
  },
];

export const FILES: readonly Usage[] = [
  {
    syntax: "partition <ring> <file>",
    summary: "Split a CSV or JSON Lines export into a file per shard",
    examples: ["partition users users.csv --column id --out shards"],
    options: [
      option("-o, --out <dir>", "a new or empty folder for the files").makeOptionMandatory(),
      ...READING,
    ],
    load: async () => (await import("../commands/partition.ts")).partition,
  },
  {
    syntax: "load <ring> <file>",
    summary: "Report traffic from a log of keys, for a rebalance",
    examples: ["load web paths.txt", "load web top.csv --column path --count-column hits"],
    options: [
      ...READING,
      option(
        "--count-column <name>",
        'the column with each row\'s requests (default: "count", else 1 a row)',
      ),
      option("--replace", "forget the load known so far"),
      option("--dry-run", "read the file and report nothing"),
    ],
    load: async () => (await import("../commands/load.ts")).load,
  },
];
