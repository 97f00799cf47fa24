import { createRequire } from "node:module";
import { dirname } from "node:path";

/** The package names itself, which holds in a checkout and in `node_modules`, built or not. */
export const packageRoot: string = dirname(createRequire(import.meta.url).resolve("ringway/package.json"));
