// Compares the generated schema with the files of the published SDK.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { buildBasePackage } from "../../../src/plugin/package-schema/base-package.ts";

const sdkDirectory = dirname(createRequire(import.meta.url).resolve("@pulumi/kubernetes"));
const readSdkFile = (file) => readFileSync(join(sdkDirectory, file), "utf8");
const findMatches = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
const schema = await buildBasePackage("4.34.2");
const paths = schema.language.nodejs.moduleToPackage;

const classes = readdirSync(sdkDirectory, { recursive: true })
  .filter((file) => /\bv\d\w*[\\/]\w+\.js$/.test(file) && !file.includes("node_modules"))
  .map((file) => ({
    file,
    code: readSdkFile(file),
    token: findMatches(readSdkFile(file), /__pulumiType = '(.*)'/g)[0],
  }))
  .filter(({ token, code }) => token && code.includes("resourceInputs["));
const getInputNames = (code) => findMatches(code.split(/\belse \{/)[0], /resourceInputs\["(\w+)"\] = (?!undefined)/g);

test("every resource of the SDK has its token, module path, inputs, outputs and aliases", () => {
  assert.ok(classes.length > 500);
  const mismatches = [];
  for (const { file, token, code } of classes) {
    const spec = schema.resources[token];
    assert.ok(spec, `${token} is missing`);
    assert.equal(paths[token.split(":")[1]], dirname(file).replaceAll("\\", "/"));
    const expected = {
      inputs: getInputNames(code),
      outputs: findMatches(code, /resourceInputs\["(\w+)"\] = undefined/g),
      // No stack holds a List, so its aliases are irrelevant.
      aliases: token.endsWith("List") ? [] : findMatches(code, /\{ type: "(.*?)" \}/g),
    };
    const actual = {
      inputs: Object.keys(spec.inputProperties),
      outputs: Object.keys(spec.properties),
      aliases: spec.aliases?.map(({ type }) => type) ?? [],
    };
    for (const [part, names] of Object.entries(expected)) {
      mismatches.push(
        ...names.filter((name) => !actual[part].includes(name)).map((name) => `${token} ${part} ${name}`),
      );
    }
    const sdkRequired = findMatches(code, /Missing required property '(\w+)'/g);
    mismatches.push(
      ...spec.requiredInputs.filter((name) => !sdkRequired.includes(name)).map((name) => `${token} requires ${name}`),
    );
  }
  assert.deepEqual(mismatches, []);
});

test("every input type of the SDK has its properties, and no additional required ones", () => {
  const modules = new Map(Object.entries(paths).map(([name, path]) => [path, name]));
  const [mismatches, namespaces] = [[], []];
  let spec = null;
  let comparedCount = 0;
  for (const line of readSdkFile("types/input.d.ts").split("\n")) {
    const [, indent, keyword, name] = /^( *)(?:export )?(?:declare )?(namespace|interface) (\w+)/.exec(line) ?? [];
    if (keyword) namespaces.length = indent.length / 4;
    if (keyword === "namespace") namespaces.push(name);
    if (keyword === "interface") {
      const token = `kubernetes:${modules.get(namespaces.join("/")) ?? "index"}:${name}`;
      spec = schema.types[token] && { token, ...schema.types[token] };
      if (!spec) mismatches.push(`${token} is missing`);
    }
    const [, property, optional] = /^ +"?([\w$]+)"?(\??): /.exec(line) ?? [];
    if (!property || !spec) continue;
    comparedCount++;
    if (!spec.properties[property]) mismatches.push(`${spec.token} lacks ${property}`);
    if (optional && spec.required?.includes(property)) mismatches.push(`${spec.token} requires ${property}`);
  }
  assert.deepEqual(mismatches, []);
  assert.ok(comparedCount > 5000);
});

test("the provider and the configuration have the SDK's settings and environment variables", () => {
  const provider = readSdkFile("provider.js");
  assert.deepEqual(Object.keys(schema.provider.inputProperties).sort(), getInputNames(provider).sort());
  const findEnvVars = (text) => [...new Set(findMatches(text, /"(PULUMI_K8S_\w+|KUBECONFIG)"/g))].sort();
  assert.deepEqual(findEnvVars(JSON.stringify(schema)), findEnvVars(provider + readSdkFile("types/input.js")));
  for (const name of getInputNames(provider).filter((name) => !name.endsWith("Settings"))) {
    assert.ok(schema.config.variables[name], name);
  }
});

test("every reference is to a type in the schema", () => {
  const references = findMatches(JSON.stringify(schema), /"\$ref":"#\/types\/(.*?)"/g);
  assert.deepEqual([...new Set(references.filter((token) => !schema.types[token]))], []);
});
