// Plain JavaScript, because it runs before anything that could compile TypeScript is installed.
import { execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const { packages } = readJson("package-lock.json");

const isInstalled = (name) => {
  const folder = `node_modules/${name}`;
  const manifest = `${folder}/package.json`;
  return existsSync(manifest) && readJson(manifest).version === packages[folder].version;
};

if (!Object.keys({ ...packages[""].dependencies, ...packages[""].devDependencies }).every(isInstalled)) {
  console.error("Installing dependencies (npm ci)...");
  execSync("npm ci --include=dev --no-audit --no-fund", { stdio: ["ignore", "inherit", "inherit"] });
}
