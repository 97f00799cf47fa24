#!/usr/bin/env node
import { run } from "./run.ts";

// A reader such as `head` may leave early. What is still to be printed then has nowhere to go.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});
process.exitCode = await run(process.argv.slice(2), process);
