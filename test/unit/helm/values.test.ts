import assert from "node:assert/strict";
import { test } from "node:test";
import { mergeValues } from "../../../src/helm/values.ts";
import { formatPath } from "../../../src/util/path.ts";
import { TAG, UNKNOWN } from "../../../src/util/properties.ts";

const createAsset = (text: string) => ({ [TAG]: "asset", text });
const mergeInputs = (data, secrets = []) => mergeValues({ data, secrets }, new AbortController().signal);

test("value files merge in order before values: maps are merged, lists replaced and nulls preserved", async () => {
  const { data } = await mergeInputs({
    valueYamlFiles: [
      createAsset("a: {b: 1, c: [1, 2]}\nd: {e: 1}"),
      createAsset("# Empty"),
      createAsset("a: {c: [3]}\n---\nf: yes"),
    ],
    values: { a: { g: createAsset("\uFEFFtext") }, d: null },
  });
  assert.deepEqual(data, { a: { b: 1, c: [3], g: "\uFEFFtext" }, d: null, f: true });
});

test("a secret path is preserved until its value is overridden", async () => {
  const { secrets } = await mergeInputs(
    {
      valueYamlFiles: [createAsset("db: {password: first, user: admin, port: 5}")],
      values: { db: { port: 6, host: "db" }, tokens: ["a", "b"] },
    },
    [
      ["valueYamlFiles", 0],
      ["values", "tokens", 1],
    ],
  );
  assert.deepEqual(secrets.map(formatPath), ["db.password", "db.user", "tokens[1]"]);
  assert.deepEqual((await mergeInputs({ values: { a: { b: 1 } } }, [["values"]])).secrets, [["a", "b"]]);
});

test("an unknown file makes the values incomplete; an unknown value does not", async () => {
  assert.equal((await mergeInputs({ valueYamlFiles: [UNKNOWN] })).isIncomplete, true);
  assert.equal((await mergeInputs({ valueYamlFiles: UNKNOWN })).isIncomplete, true);
  assert.equal((await mergeInputs({ values: UNKNOWN })).isIncomplete, true);
  assert.deepEqual(await mergeInputs({ values: { a: UNKNOWN } }), {
    data: { a: UNKNOWN },
    secrets: [],
    secretCollections: [],
    isIncomplete: false,
  });
});

test("invalid values are rejected with the name of the input", async () => {
  await assert.rejects(mergeInputs({ valueYamlFiles: ["values.yaml"] }), /valueYamlFiles\[0\] is not an asset/);
  await assert.rejects(mergeInputs({ valueYamlFiles: createAsset("a: 1") }), /valueYamlFiles must be a list/);
  await assert.rejects(mergeInputs({ valueYamlFiles: [createAsset("- a")] }), /valueYamlFiles\[0\] is not a map/);
  await assert.rejects(mergeInputs({ valueYamlFiles: [createAsset("a: 1\n b: 2")] }), /valueYamlFiles\[0\], line 2/);
  await assert.rejects(mergeInputs({ values: { a: [{ [TAG]: "archive" }] } }), /values\.a\[0\] is an archive/);
  await assert.rejects(mergeInputs({ values: "a: 1" }), /values is not a map/);
});
