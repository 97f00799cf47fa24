import {
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import type { Parser } from "./spec.ts";

export const parse: Parser = (text, refuse) => {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true })!;
  for (const { offset, error } of errors) {
    refuse(
      offset,
      `not valid JSON: ${printParseErrorCode(error)
        .replace(/\B[A-Z]/g, " $&")
        .toLowerCase()}`,
    );
  }

  // JSON would keep the last of two silently.
  const refuseRepeats = ({ type, children = [] }: Node): void => {
    const names = new Set<string>();
    for (const child of children) {
      const name = type === "object" ? child.children![0]!.value : undefined;
      if (names.has(name)) refuse(child.offset, `${JSON.stringify(name)} is given twice`);
      if (name !== undefined) names.add(name);
      if (child.children) refuseRepeats(child);
    }
  };
  refuseRepeats(root);

  return {
    value: getNodeValue(root),
    offsetOf(path: readonly string[]): number | undefined {
      const node = path.reduce<Node | undefined>(
        (parent, part) =>
          parent && findNodeAtLocation(parent, [parent.type === "array" ? Number(part) : part]),
        root,
      );
      return (node?.parent?.type === "property" ? node.parent : node)?.offset;
    },
  };
};
