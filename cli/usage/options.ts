// Options that several commands share.
import type { Option } from "commander";
import { durationMs, idList, option, wholeNumber } from "./define.ts";

export const ABANDON: Option = option(
  "--abandon <id>",
  "go on without this shard, giving up what only it has; repeat for more",
  idList,
);

export const CONFIRMING: readonly Option[] = [
  option("-y, --yes", "do not ask first; required where there is no terminal"),
  option("--dry-run", "show the plan and change nothing"),
  option("--force", "allow a large change or a deletion; it gives up no data"),
  ABANDON,
  option("--reason <text>", "why, for the history"),
];

export const CHANGING: readonly Option[] = [
  ...CONFIRMING,
  option("--if-version <version>", "refuse unless the ring still has this version", wholeNumber),
];

export const TIMEOUT: Option = option("--timeout <time>", "how long to wait", durationMs).default(
  3_600_000,
  "1h",
);

export const STAGING: readonly Option[] = [
  ...CHANGING,
  option("--wait", "wait for steps or an automatic handoff to end (the default on a terminal)"),
  option("--no-wait", "return as soon as the change is staged"),
  TIMEOUT,
];

export const STEPPING: readonly Option[] = [
  option("--steps <count>", "cache rings: move the keys in this many steps", wholeNumber),
  option("--every <time>", "the time between steps (default: 1m)", durationMs),
];

export const MOVING: readonly Option[] = [...STAGING, ...STEPPING];

export const FENCED: Option = option("--fenced", "state that the old holders now refuse the keys that move");

export const READING: readonly Option[] = [
  option("--column <name>", "the CSV column or JSON Lines field that holds the key"),
  option("--format <format>", "the file's format (default: by its name and content)").choices([
    "csv",
    "jsonl",
    "lines",
  ]),
  option("--encoding <name>", "such as windows-1252 (default: UTF-8, or UTF-16 with a byte order mark)"),
  option("--spaces <choice>", "what to do with spaces around a key (default: refuse)").choices([
    "trim",
    "keep",
  ]),
];
