// Building blocks for every schema that checks what an operator sends.
import { closest } from "fastest-levenshtein";
import * as z from "zod";
import { type FieldError, SpecError } from "../spec-error.ts";

const ERRORS_MAX = 50;
const SHOWN_LENGTH_MAX = 80;

export const NAME_RULE = 'use 1 to 128 letters, digits, ".", "_" or "-", and not dots alone';

/** A ring's name or a shard's id. Dots alone would be lost in a URL or a file name. */
export const name = z.string().regex(/^(?!\.+$)[A-Za-z0-9._-]{1,128}$/, NAME_RULE);

export function quoted(text: string): string {
  return JSON.stringify(text.length > SHOWN_LENGTH_MAX ? `${text.slice(0, SHOWN_LENGTH_MAX)}…` : text);
}

export function nearest(text: string, known: readonly string[]): string {
  const lowered = known.map((entry) => entry.toLowerCase());
  return known[lowered.indexOf(closest(text.slice(0, SHOWN_LENGTH_MAX).toLowerCase(), lowered))]!;
}

/** An object that refuses unknown fields, a line for each, suggesting the nearest known name. */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape);
  const describe = (key: string): string =>
    `unknown field ${quoted(key)}${known.length > 0 ? `; did you mean "${nearest(key, known)}"?` : ""}`;
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? issue.keys.slice(0, ERRORS_MAX).map(describe).join("\n")
        : undefined,
  });
}

/** An array whose length is checked before its items, so that a huge one is refused at once. */
export function list<Item extends z.ZodType>(
  item: Item,
  lengthMax: number,
  limit: string,
): z.ZodType<z.output<Item>[], z.input<Item>[]> {
  return z.preprocess((value: z.input<Item>[], context) => {
    if (Array.isArray(value) && value.length > lengthMax)
      context.addIssue({
        code: "custom",
        message: `the limit is ${lengthMax.toLocaleString("en")} ${limit}`,
      });
    return value;
  }, z.array(item).max(lengthMax));
}

/** Text that `findError` has nothing against. */
export function checkedText(lengthMax: number, findError: (text: string) => string | undefined): z.ZodString {
  return z
    .string()
    .max(lengthMax, { abort: true })
    .superRefine((text, context) => {
      const message = findError(text);
      if (message !== undefined) context.addIssue({ code: "custom", message });
    });
}

export function pointerTo(...path: readonly PropertyKey[]): string {
  return path.map((part) => `/${String(part).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

export function refuseIfAny(errors: readonly FieldError[]): void {
  if (errors.length > 0) throw new SpecError(errors.slice(0, ERRORS_MAX));
}

export function parseFields<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const result = schema.safeParse(input, {
    error: (issue) => (issue.input === undefined ? "this field is required" : undefined),
  });
  if (!result.success) refuseIfAny(result.error.issues.slice(0, ERRORS_MAX).flatMap(fieldErrors));
  return result.data!;
}

function fieldErrors(issue: z.core.$ZodIssue): FieldError[] {
  if (issue.code !== "unrecognized_keys")
    return [{ pointer: pointerTo(...issue.path), detail: issue.message }];
  return issue.message
    .split("\n")
    .map((detail, i) => ({ pointer: pointerTo(...issue.path, issue.keys[i]!), detail }));
}
