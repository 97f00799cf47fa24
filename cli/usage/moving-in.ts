import { option, repeated, type Usage } from "./define.ts";
import { READING } from "./options.ts";

export const MOVING_IN: readonly Usage[] = [
  {
    syntax: "import",
    summary: "Turn another router's config into a spec",
    examples: ["import nginx nginx.conf > ring.json"],
  },
  {
    syntax: "import nginx <file>",
    summary: "Print a spec that sends every key where an nginx upstream does",
    examples: [
      "import nginx nginx.conf --upstream images --url 10.0.0.1:8080=https://a.example.net > ring.json",
    ],
    options: [
      option("--upstream <name>", "which upstream, where the config has several"),
      option(
        "--url <address=url>",
        "the URL at which a Worker can reach a server; may be repeated",
        repeated,
      ),
    ],
    load: async () => (await import("../commands/import.ts")).importConfig,
  },
  {
    syntax: "compare <file>",
    summary: "Show each placement's balance, movement and table size for a spec",
    examples: ["compare ring.json --keys keys.txt"],
    options: [option("--keys <file>", "also measure on these keys"), ...READING],
    load: async () => (await import("../commands/compare.ts")).compare,
  },
];
