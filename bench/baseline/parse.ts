// Parses the manifests in a directory with the library that Evenkeel uses. The baseline for `evenkeel check`.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { loadAll } from "js-yaml";

const directory = process.argv[2] ?? ".";
for (const name of readdirSync(directory)) loadAll(readFileSync(join(directory, name), "utf8"));
