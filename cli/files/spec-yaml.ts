import { isMap, isNode, isPair, type Pair, parseDocument, type Scalar, visit } from "yaml";
import type { Parser } from "./spec.ts";

/** Fields that are text even where YAML sees a number or a boolean, as in `id: 007`. So is a pin's shard. */
const TEXT_FIELDS = new Set(["id", "zone", "label", "binding", "key", "tokenSha256", "pins"]);
const SIPHASH_SEED = /^[\da-f]{32}$/i;

const nameOf = (pair: Pair): string => String((pair.key as Scalar).source);

export const parse: Parser = (text, refuse) => {
  // The library's own search for repeated keys takes quadratic time, and a spec can have 100,000 pins.
  const document = parseDocument(text, {
    stringKeys: true,
    uniqueKeys: false,
    merge: true,
    prettyErrors: false,
  });
  for (const { pos, code, message } of [...document.errors, ...document.warnings]) {
    refuse(
      pos[0],
      code === "MULTIPLE_DOCS"
        ? "a file holds one spec, and a second starts here"
        : `not valid YAML: ${message}`,
    );
  }

  visit(document, {
    Map(_, { items }): void {
      const names = new Set<string>();
      for (const pair of items) {
        if (names.has(nameOf(pair)))
          refuse((pair.key as Scalar).range![0], `${JSON.stringify(nameOf(pair))} is given twice`);
        names.add(nameOf(pair));
      }
    },
    Scalar(role, scalar, ancestors): void {
      if (role === "key" || scalar.value === null) return;
      const fields = ancestors.filter(isPair).map(nameOf);
      const isSeed = fields[0] === "seed" && SIPHASH_SEED.test(scalar.source!);
      if (isSeed || fields.some((field) => TEXT_FIELDS.has(field))) scalar.value = scalar.source;
    },
  });

  return {
    value: document.toJS({ maxAliasCount: 100_000 }),
    offsetOf(path: readonly string[]): number | undefined {
      const parent = document.getIn(path.slice(0, -1), true);
      const node = isMap(parent)
        ? parent.items.find((pair) => nameOf(pair) === path.at(-1))?.key
        : document.getIn(path, true);
      return isNode(node) ? node.range?.[0] : undefined;
    },
  };
};
