import assert from "node:assert/strict";
import { test } from "node:test";
import { withoutProviderEntry, withProviderEntry } from "../../../src/cli/install/project-entry.ts";
import { parseYaml } from "../../../src/yaml/read.ts";

const PATH = ".evenkeel/bin";
const HEAD = "name: shop\nruntime: nodejs\n";
const BLOCK = `plugins:\n  providers:\n    - name: kubernetes\n      path: ${PATH}\n`;
const AWS = { name: "aws", path: "aws" };

const LAYOUTS = {
  plain: HEAD,
  comments: "# The shop\n---\nname: shop # its name\n\n# Node\nruntime: nodejs\n\n# The end\n",
  "blank lines at the end": `${HEAD}\n\n`,
  "a trailing block scalar": `${HEAD}description: |\n  One\n  Two\n`,
  "a trailing block scalar with keep chomping": `${HEAD}description: |+\n  One\n\n`,
  "an end marker": `${HEAD}...\n`,
  "an empty second document": `${HEAD}---\n`,
  "an indented top level": "  name: shop\n  runtime: nodejs\n",
  "other plugins": `plugins:\n    # Policies\n    analyzers:\n        - name: a\n          path: a\n${HEAD}`,
  "other providers": `${HEAD}plugins:\n  providers:\n    # Ours\n    - name: aws # patched\n      path: aws\n`,
  "a list that is not indented": `plugins:\n  providers:\n  - name: aws\n    path: aws\n${HEAD}`,
  "a flow sequence": `${HEAD}plugins:\n  providers: [{ name: aws, path: aws }]\n`,
  "an empty list": `${HEAD}plugins:\n  providers: []\n`,
  "an empty list with a space": `${HEAD}plugins: { providers: [ ] }\n`,
  "an empty map": `${HEAD}plugins: {}\n`,
  "quoted keys": `${HEAD}"plugins":\n  'providers':\n    - { name: aws, path: aws }\n`,
  anchors: `${HEAD}config:\n  a: &one { value: 1 }\n  b: *one\n`,
  "JSON on one line": JSON.stringify({ name: "shop", runtime: "nodejs" }),
  "JSON with tabs": JSON.stringify({ name: "shop", plugins: { providers: [AWS] } }, undefined, "\t"),
  "JSON with an empty list": JSON.stringify({ name: "shop", plugins: { providers: [] } }, undefined, 2),
};

for (const [name, layout] of Object.entries(LAYOUTS)) {
  test(`adding and removing the entry restores the original text: ${name}`, () => {
    const variants = [layout, layout.replaceAll("\n", "\r\n")].flatMap((text) => [text, text.trimEnd()]);
    for (const text of variants) {
      const edited = withProviderEntry(text, PATH);
      const [{ plugins }] = parseYaml(edited, "edited");
      assert.deepEqual(plugins.providers[0], { name: "kubernetes", path: PATH });
      if (text.includes("\r\n")) assert.doesNotMatch(edited, /(?<!\r)\n/);
      if (name.startsWith("JSON")) JSON.parse(edited);
      assert.equal(withoutProviderEntry(edited), text);
    }
  });
}

test("the entry uses block style and the file's indentation", () => {
  assert.equal(withProviderEntry(HEAD, PATH), HEAD + BLOCK);
  const fourSpaceText = "name: shop\nruntime:\n    name: nodejs\n";
  assert.match(
    withProviderEntry(fourSpaceText, PATH),
    /\nplugins:\n {4}providers:\n {8}- name: kubernetes\n {10}path: /,
  );
});

test("a path with YAML syntax characters is quoted", () => {
  const path = "../a: b #c/node_modules/evenkeel/bin";
  assert.equal(parseYaml(withProviderEntry(HEAD, path), "edited")[0].plugins.providers[0].path, path);
});

test("removing the entry preserves later additions", () => {
  const aws = "    - name: aws\n      path: aws\n";
  assert.equal(
    withoutProviderEntry(`${HEAD + BLOCK + aws}main: src\n`),
    `${HEAD}plugins:\n  providers:\n${aws}main: src\n`,
  );
  assert.equal(withoutProviderEntry(`${HEAD + BLOCK}\n# Later\nmain: src\n`), `${HEAD}\n# Later\nmain: src\n`);
  assert.equal(withoutProviderEntry(`${HEAD + BLOCK}      # Later\nmain: src\n`), `${HEAD}      # Later\nmain: src\n`);
  const evenkeelEntry = { name: "kubernetes", path: PATH };
  for (const indent of [0, 2]) {
    const reserialized = JSON.stringify(
      { name: "shop", plugins: { providers: [AWS, evenkeelEntry] } },
      undefined,
      indent,
    );
    assert.deepEqual(JSON.parse(withoutProviderEntry(reserialized)).plugins.providers, [AWS]);
  }
});

test("an edit that would also change an alias is rejected, with the entry to add manually", () => {
  for (const aliased of ["x: &p\n  providers: []\nplugins: *p\n", "plugins: &p\n  providers: []\nx: *p\n"]) {
    assert.throws(
      () => withProviderEntry(HEAD + aliased, PATH),
      /cannot be edited safely.*name: kubernetes, path: \.evenkeel/s,
    );
  }
});
