#!/usr/bin/env node
import { run } from "./run.ts";

// A reader such as `head` may leave early. A change that is under way must go on all the same.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});
process.exitCode = await run(process.argv.slice(2), process);
