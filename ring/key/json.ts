// Keys in JSON bodies.
import { AMBIGUOUS, type Key, MALFORMED, UNREADABLE } from "./problems.ts";

const decoder = new TextDecoder();

export interface JsonBody {
  readonly text: string;
  /** `undefined` unless the text is valid JSON. */
  readonly value: unknown;
}

export function parseJson(bytes: Uint8Array): JsonBody {
  const text = decoder.decode(bytes);
  try {
    return { text, value: JSON.parse(text) };
  } catch {
    return { text, value: undefined };
  }
}

/** `names` lead from the top of the body to the key. */
export function jsonKey(body: JsonBody, names: readonly string[], strict: boolean): Key {
  // A laxer parser may read what starts like JSON: it may allow comments, NaN or UTF-16. A form or a file is not JSON.
  if (body.value === undefined)
    return strict && /^[\s\0\ufffd]*(?:[{[]|\/[/*])/.test(body.text) ? UNREADABLE : undefined;
  if (strict && hasRivals(body.text, names)) return AMBIGUOUS;
  let value: unknown = body.value;
  for (const name of names) {
    if (typeof value !== "object" || !Object.prototype.propertyIsEnumerable.call(value ?? {}, name)) return;
    value = (value as Record<string, unknown>)[name];
  }
  // Half a surrogate pair is hashed as U+FFFD, and parsing rounds any other number: each would be another key.
  const isKey = typeof value === "string" ? !(strict && /\p{Cs}/u.test(value)) : Number.isSafeInteger(value);
  if (isKey) return String(value);
  return strict && value !== null ? MALFORMED : undefined;
}

/**
 * Whether valid JSON has a member on the way to the key twice, or in another letter case. Parsers differ on which
 * of two they take, and Go's ignores case.
 */
function hasRivals(text: string, names: readonly string[]): boolean {
  /** The open objects and arrays that lie on the pointer's way. */
  const way: { isArray: boolean; index: number; isAtName: boolean; hasName: boolean }[] = [];
  let depth = 0;
  let isNameNext = false;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    const open = depth === way.length ? way.at(-1) : undefined;
    if (char === '"') {
      const start = at;
      for (at++; text[at] !== '"'; at++) if (text[at] === "\\") at++;
      if (!open || !isNameNext) continue;
      isNameNext = false;
      const name: string = JSON.parse(text.slice(start, at + 1));
      const wanted = names[depth - 1]!;
      open.isAtName = name.toUpperCase() === wanted.toUpperCase();
      if (open.isAtName && (open.hasName || name !== wanted)) return true;
      open.hasName ||= open.isAtName;
    } else if (char === "{" || char === "[") {
      const isArray = char === "[";
      const isOnWay =
        depth === 0 || (open?.isArray ? String(open.index) === names[depth - 1] : open?.isAtName);
      if (isOnWay && depth < names.length) way.push({ isArray, index: 0, isAtName: false, hasName: false });
      isNameNext = !isArray;
      depth++;
    } else if (char === "}" || char === "]") {
      if (open) way.pop();
      depth--;
    } else if (char === "," && open) {
      open.index++;
      isNameNext = !open.isArray;
    }
  }
  return false;
}
