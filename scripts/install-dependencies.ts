// Installs the npm packages if they are missing, so that the npm scripts work in a fresh clone.
import { execSync } from "node:child_process";
import { existsSync } from "node:fs";

if (!existsSync("node_modules/.package-lock.json")) {
  console.error("Installing npm packages");
  execSync("npm ci --include=dev --no-audit --no-fund", { stdio: "inherit" });
}
