import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

const page = readFileSync("docs/configuration.md", "utf8");

test("docs/configuration.md is up to date with the option tables", () => {
  const expected = execFileSync(process.execPath, ["scripts/configuration-page.ts"], {
    encoding: "utf8",
  });
  assert.equal(page, expected);
});

test("the page lists every environment variable and annotation in the source", () => {
  const files = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"));
  const source = files.map((name) => readFileSync(`src/${name}`, "utf8")).join("\n");
  const names = new Set(source.match(/PULUMI_(K8S|KUBERNETES)_[A-Z_]+|(?<![\w.])pulumi\.com\/\w+/g));
  assert.ok(names.size > 20);
  assert.deepEqual(
    [...names].filter((name) => !page.includes(`\`${name}\``)),
    [],
  );
});
