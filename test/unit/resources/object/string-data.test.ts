import assert from "node:assert/strict";
import { test } from "node:test";
import { normalizeInputs } from "../../../../src/apply/normalize-inputs.ts";
import { withStringData } from "../../../../src/resources/object/string-data.ts";
import { parsePath } from "../../../../src/util/path.ts";
import { isSecretAt, toPlainProperties, UNKNOWN } from "../../../../src/util/properties.ts";

const createSecret = (fields) => ({ apiVersion: "v1", kind: "Secret", ...fields });
const DEPLOYED = { data: { host: btoa("db"), password: btoa("first") } };

/** The inner handler's Update returns the request that it got. */
const handler = withStringData({
  check: async ({ inputs }) => toPlainProperties(await normalizeInputs(inputs.data)),
  diff: async () => ({ changed: true, properties: [{ path: ["data"], kind: "update" }] }),
  update: async (request) => request,
});

/** Runs Check on `fields`, which are the program's inputs after the engine has applied `ignoreChanges`. */
async function createRequest(oldFields, fields, ignoredPaths = [], appliedFields = DEPLOYED) {
  const oldInputs = toPlainProperties(createSecret(oldFields));
  const outputs = toPlainProperties({ ...createSecret(DEPLOYED), __inputs: createSecret(appliedFields) });
  return {
    old: { id: "a", inputs: oldInputs, outputs },
    inputs: await handler.check({ oldInputs, inputs: toPlainProperties(createSecret(fields)) }),
    ignoreChanges: ignoredPaths.map(parsePath),
  };
}

test("checked inputs carry stringData as a secret, and the inner handler does not get it", async () => {
  const request = await createRequest(DEPLOYED, { stringData: { password: "sécond" } });
  assert.deepEqual(request.inputs.data.stringData, { password: "sécond" });
  assert.ok(isSecretAt(request.inputs, ["stringData"]));
  const { inputs } = await handler.update(request);
  assert.deepEqual(inputs.data, createSecret({ data: { password: Buffer.from("sécond").toString("base64") } }));
});

test("ignored keys get their applied values, however ignoreChanges spells them", async () => {
  const fields = { data: { host: btoa("db") }, stringData: { password: "second", added: "new" } };
  for (const paths of [["stringData.*"], ["stringData.password", 'stringData["added"]'], ["data"]]) {
    const { inputs } = await handler.update(await createRequest(DEPLOYED, fields, paths));
    assert.deepEqual(inputs.data, createSecret(DEPLOYED), String(paths));
  }
});

test("stringData that the engine deleted is restored as a secret", async () => {
  const { inputs } = await handler.update(await createRequest(DEPLOYED, {}, ["stringData"]));
  assert.deepEqual(inputs.data, createSecret(DEPLOYED));
  assert.ok(isSecretAt(inputs, ["data"]));
});

test("without ignoreChanges, removing stringData removes its keys", async () => {
  const { inputs } = await handler.update(await createRequest(DEPLOYED, {}));
  assert.deepEqual(inputs.data, createSecret({}));
});

test("ending ignoreChanges is no change, although the old inputs lost the ignored keys", async () => {
  const request = await createRequest({ stringData: {} }, { stringData: { host: "db", password: "first" } });
  const { old, inputs } = await handler.update(request);
  assert.deepEqual(old.inputs.data, inputs.data);
});

test("old inputs that have stringData and no data equal the same program's checked inputs", async () => {
  const fields = { stringData: { host: "db", password: "first" } };
  const { old, inputs } = await handler.update(await createRequest(fields, fields, [], fields));
  assert.deepEqual(old.inputs.data, inputs.data);
});

test("unknown stringData matches replaceOnChanges, as a whole and by each old key", async () => {
  const request = await createRequest({ ...DEPLOYED, stringData: { password: "first" } }, { stringData: UNKNOWN });
  assert.equal((await handler.update(request)).inputs.data.data, UNKNOWN);
  assert.deepEqual((await handler.diff(request)).aliasPaths, [["stringData"], ["stringData", "password"]]);
});
