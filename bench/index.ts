// `npm run bench` runs every benchmark in this folder, and `npm run bench -- lookup rest` some of them.
import { readdirSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";

const available = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(".ts") && file !== "index.ts")
  .map((file) => file.replace(/\.ts$/, ""));
const chosen = process.argv.length > 2 ? process.argv.slice(2) : available;

const unknown = chosen.find((name) => !available.includes(name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". Choose from: ${available.join(", ")}.`);
  process.exit(1);
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}`);
for (const name of chosen) {
  console.log(`\n## ${name}\n`);
  try {
    await (await import(`./${name}.ts`)).default();
  } catch (error) {
    // One that lacks a program, such as nginx or Chromium, should not keep the rest from running.
    console.error(`${name} did not finish:`, error);
    process.exitCode = 1;
  }
}
