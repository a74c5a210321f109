import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { createTemporaryDirectory } from "../../../sandbox/processes.ts";
import { loadConfigFile } from "../../../src/components/yaml-components.ts";
import { parseCrdFileWithoutSchemas } from "../../../src/helm/manifest.ts";
import { getCacheDirectory } from "../../../src/system/files.ts";
import { parseWithDiskCache } from "../../../src/system/parse-cache.ts";
import { parseYaml } from "../../../src/yaml/read.ts";

const buildCrd = (schema: string, rest = "") => `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  versions:
  - schema:
      openAPIV3Schema:
${schema}
    name: v1
  scope: Cluster
${rest}`;
const buildLongString = (character: string) => character.repeat(30_000);

function createProject() {
  process.env.PULUMI_HOME = createTemporaryDirectory("evenkeel-test-");
  const file = join(process.env.PULUMI_HOME, "all.yaml");
  const call = { signal: new AbortController().signal };
  return {
    async read(text: string) {
      writeFileSync(file, text);
      return (await loadConfigFile({ inputs: { data: { file } }, call })).manifests;
    },
    listEntries: () =>
      (existsSync(getCacheDirectory()) ? readdirSync(getCacheDirectory()) : []).map((it) =>
        join(getCacheDirectory(), it),
      ),
  };
}

test("only the large CRDs of a manifest are cached", async () => {
  const { read, listEntries } = createProject();
  const secret = `{apiVersion: v1, kind: Secret, stringData: {key: ${buildLongString("s")}}}`;
  const text = [
    secret,
    buildCrd(`        description: ${buildLongString("a")}`),
    buildCrd("        type: object"),
  ].join("\n---\n");
  const first = await read(text);
  const [entry, ...others] = listEntries();
  assert.deepEqual(others, []);
  assert.doesNotMatch(readFileSync(entry, "utf8"), /sss/);
  assert.deepEqual(await read(text), first);

  assert.match(JSON.stringify(await read(text.replace("aaa", "edit"))), /editaaa/);
  writeFileSync(entry, '[{"kind": "Cut');
  assert.deepEqual(await read(text), first);
});

test("a valid entry is not parsed again, and a corrupt or misplaced one is discarded", () => {
  const { listEntries } = createProject();
  const createDocuments = (character: string) => parseYaml(buildCrd(`        description: ${character}`), "a.yaml");
  const read = (character: string) => parseWithDiskCache(buildLongString(character), () => createDocuments(character));
  read("a");
  const [entry] = listEntries();
  const content = readFileSync(entry);
  const readFromCache = () => parseWithDiskCache(buildLongString("a"), () => assert.fail("The text was parsed again."));
  assert.deepEqual(readFromCache(), createDocuments("a"));

  for (const index of content.keys()) {
    writeFileSync(entry, content.with(index, content[index] ^ 1));
    assert.deepEqual(read("a"), createDocuments("a"));
    assert.deepEqual(readFileSync(entry), content);
  }

  read("b");
  writeFileSync(entry, readFileSync(listEntries().find((other) => other !== entry)));
  assert.deepEqual(read("a"), createDocuments("a"));
});

test("a new entry deletes entries older than 30 days, and no chart", async () => {
  const { read, listEntries } = createProject();
  mkdirSync(getCacheDirectory(), { recursive: true });
  for (const [name, days] of [
    ["old.json", 31],
    ["old.tgz", 31],
    ["recent.json", 29],
  ]) {
    const time = new Date(Date.now() - days * 86_400_000);
    writeFileSync(join(getCacheDirectory(), name), "[]");
    utimesSync(join(getCacheDirectory(), name), time, time);
  }
  await read(buildCrd(`        description: ${buildLongString("a")}`));
  assert.deepEqual(
    listEntries().map((entry) => basename(entry).replace(/^\w{64}/, "new")),
    ["new.json", "old.tgz", "recent.json"],
  );
});

test("a CRD is not cached together with another object, nor if it has anchors", async () => {
  const { read, listEntries } = createProject();
  const large = JSON.stringify({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    a: buildLongString("a"),
  });
  assert.equal((await read(`${large}\n{"apiVersion": "v1", "kind": "Secret"}`)).length, 2);
  assert.equal((await read(buildCrd(`        description: &text ${buildLongString("a")}`, "again: *text"))).length, 1);
  assert.deepEqual(listEntries(), []);
});

test("parseCrdFileWithoutSchemas keeps the fields around a schema in any YAML style", () => {
  const schemas = [
    "        description: |\n          name: v2\n\n          scope: Namespaced\n        type: object",
    "        type: object\n# A comment\n        title: later",
    '        description: "one\ntwo"',
  ];
  for (const text of schemas.flatMap((schema) => [buildCrd(schema), buildCrd(schema).replaceAll("\n", "\r\n")])) {
    const [{ spec }] = parseCrdFileWithoutSchemas(text, "a.yaml");
    assert.deepEqual([spec.scope, spec.versions.map(({ name }) => name)], ["Cluster", ["v1"]]);
  }
  assert.deepEqual(parseCrdFileWithoutSchemas(buildCrd(schemas[0]), "a.yaml")[0].spec.versions[0].schema, {
    openAPIV3Schema: null,
  });
  assert.equal(
    parseCrdFileWithoutSchemas(buildCrd("        title: &title a", "again: *title"), "a.yaml")[0].again,
    "a",
  );
  assert.throws(() => parseCrdFileWithoutSchemas(buildCrd(schemas[0], "\tfault: 1"), "a.yaml"), /a\.yaml, line 14/);
});
