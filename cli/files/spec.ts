// A spec file, as JSON with comments or as YAML, and the line of each field in it.
import type { SpecInput } from "../../ring/build/spec/schema.ts";
import type { FieldError } from "../../ring/build/spec-error.ts";
import { Failure } from "../failure.ts";
import type { Terminal } from "../output/terminal.ts";
import { openText } from "./text.ts";

/** Four times what a request may hold, which leaves room for comments and indentation. */
const SPEC_CHARS_MAX = 16 * 2 ** 20;

export interface Parsed {
  readonly value: unknown;
  /** Where the field starts, if the text has it. */
  offsetOf(path: readonly string[]): number | undefined;
}

export type Parser = (text: string, refuse: (offset: number, problem: string) => never) => Parsed;

export interface SpecFile {
  /** Not yet checked. */
  readonly spec: SpecInput;
  /** Gives an error that lists fields, from the API or from `ring/`, their file and lines. Others pass through. */
  explain(error: unknown): unknown;
}

export async function readSpec(path: string, terminal: Terminal): Promise<SpecFile> {
  const { name, chunks } = await openText(path, terminal);
  let text = "";
  for await (const chunk of chunks) {
    text += chunk;
    if (text.length > SPEC_CHARS_MAX) throw new Failure(`${name} is too large: the limit is 4 MiB a spec.`);
  }
  text = text.replace(/\r\n?/g, "\n");
  if (text.trim() === "") throw new Failure(`${name} is empty.`, 'Write a starter spec with "ringway init".');

  const at = (offset: number): string => {
    const lines = text.slice(0, offset).split("\n");
    return `${name}:${lines.length}:${lines.at(-1)!.length + 1}`;
  };
  const next = "Nothing was changed. Mend the file and run this again.";
  const isJson = /\.json[c5]?$/i.test(path) || (!/\.ya?ml$/i.test(path) && /^\s*[{/]/.test(text));
  const { parse } = await (isJson ? import("./spec-json.ts") : import("./spec-yaml.ts"));
  let parsed: Parsed;
  try {
    parsed = parse(text, (offset, problem) => {
      throw new Failure(`${at(offset)}: ${problem}`, next);
    });
  } catch (error) {
    // Endless nesting or aliases, which have no one line.
    throw error instanceof Failure
      ? error
      : new Failure(`${name} cannot be read: ${(error as Error).message}`, next);
  }
  const { value, offsetOf } = parsed;

  /** A field that is missing is reported at what should hold it. */
  const nearest = (path: readonly string[]): number =>
    offsetOf(path) ?? (path.length > 0 ? nearest(path.slice(0, -1)) : 0);
  const describe = ({ pointer, detail }: FieldError): string => {
    const path = pointer
      .split("/")
      .slice(1)
      .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"));
    return [at(nearest(path)), path.join("."), detail].filter(Boolean).join(": ");
  };
  return {
    spec: value as SpecInput,
    explain(error: unknown): unknown {
      const { errors, code } = error as { errors?: readonly FieldError[]; code?: string };
      return errors?.length ? new Failure(errors.map(describe).join("\n       "), next, code) : error;
    },
  };
}
