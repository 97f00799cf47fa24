// A key is its column's value as text, so each value must have exactly one spelling.

export type KeyType =
  | { readonly kind: "integer"; readonly bits?: number }
  | { readonly kind: "uuid" | "text" }
  | { readonly kind: "enum"; readonly labels: readonly string[] };

const INTEGER = /^(0|-?[1-9]\d*)$/;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** Whether a column of this type can have the key. */
export function fits(type: KeyType, key: string): boolean {
  switch (type.kind) {
    case "integer":
      return INTEGER.test(key) && (!type.bits || BigInt.asIntN(type.bits, BigInt(key)) === BigInt(key));
    case "uuid":
      return UUID.test(key);
    case "enum":
      return type.labels.includes(key);
    case "text":
      return !key.includes("\0");
  }
}

/** Whether an application would read the key as a value that is spelled otherwise, and so hashes to another shard. */
export function isMisspelled({ kind }: KeyType, key: string): boolean {
  if (kind === "integer") return /^\s*[+-]?\d[\d_]*(\.0*)?\s*$/.test(key) && !INTEGER.test(key);
  return kind === "uuid" && /^\s*\{?([0-9a-f]{4}-?){8}\}?\s*$/i.test(key) && !UUID.test(key);
}
