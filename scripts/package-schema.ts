// The second step of the build. Every run of a Pulumi YAML program requests this schema, so it is precomputed.
import { writeFile } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import { SDK_VERSION } from "../src/plugin/configuration.ts";
import { buildBasePackage } from "../src/plugin/package-schema/base-package.ts";
import { BASE_SCHEMA_FILE } from "../src/plugin/package-schema/packages.ts";

const schema = JSON.stringify(await buildBasePackage(SDK_VERSION));
await writeFile(new URL(`../dist/${BASE_SCHEMA_FILE}`, import.meta.url), gzipSync(schema));
