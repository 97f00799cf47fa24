// Whether a key template is valid. Routers take that on trust.
import { PART, sourcesOf } from "./index.ts";
import { PARTS } from "./parts.ts";

const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const NGINX_NAME = /^[\w-]+$/;

/** What follows the colon, for the parts that take something. */
const ARGUMENTS: Readonly<Record<string, { readonly pattern: RegExp; readonly example: string }>> = {
  segment: { pattern: /^[1-9]\d{0,3}$/, example: "1" },
  query: { pattern: /^.+$/s, example: "tenant" },
  header: { pattern: TOKEN, example: "x-tenant" },
  cookie: { pattern: TOKEN, example: "session" },
  json: { pattern: /^\/(?:[^~]|~[01])*$/, example: "/user/id" },
  "nginx-arg": { pattern: NGINX_NAME, example: "id" },
  "nginx-cookie": { pattern: NGINX_NAME, example: "session" },
  "nginx-header": { pattern: NGINX_NAME, example: "x-tenant" },
};

/** Why the template is invalid. Only one that follows another, `isFallback`, may be plain text. */
export function templateError(template: string, isFallback = false): string | undefined {
  if (template === "") return "a key template cannot be empty";
  if (/[{}]/.test(template.replace(PART, ""))) return "a brace has no partner";
  for (const [text, name = "", argument] of template.matchAll(PART)) {
    if (!Object.hasOwn(PARTS, name))
      return `${text} is not one of the key parts: ${Object.keys(PARTS).join(", ")}`;
    const expected = ARGUMENTS[name];
    if (expected ? !expected.pattern.test(argument ?? "") : argument !== undefined) {
      return `write ${text} like {${name}${expected ? `:${expected.example}` : ""}}`;
    }
  }
  if (isFallback || sourcesOf(template).length > 0) return undefined;
  return "with no part such as {path} or {header:NAME}, every request would go to one shard";
}
