import assert from "node:assert/strict";
import { test } from "node:test";
import { isSignificant } from "../../../src/cli/drift/comparison.ts";
import { formatMarkdown } from "../../../src/cli/drift/markdown.ts";
import { buildReport } from "../../../src/cli/drift/report.ts";
import { formatText } from "../../../src/cli/drift/text.ts";
import { parseStackExport } from "../../../src/cli/stack/state.ts";
import { findDrift } from "../../../src/diff/drift.ts";
import { FieldManagerClassifier } from "../../../src/diff/field-managers.ts";
import { LiveField } from "../../../src/diff/live-field.ts";
import { getObjectRef } from "../../../src/kinds/object.ts";
import { SECRET, SIGNATURE_KEY } from "../../../src/pulumi/struct.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";

const CREATION_TIME = "2027-01-01T00:00:00Z";
const classifier = new FieldManagerClassifier("self");

/** Compares a Widget with the spec `before` to one with the spec `after`, of which `manager` owns `fields`. */
function compareSpecs(before, after, fields, { secrets = [], manager = "kubectl-edit", name = "clock", status } = {}) {
  const data = { apiVersion: "example.com/v1", kind: "Widget", metadata: { name }, spec: before };
  const managedFields = [{ manager, operation: "Update", time: CREATION_TIME, fieldsV1: { "f:spec": fields } }];
  const metadata = { name, managedFields, creationTimestamp: CREATION_TIME };
  const live = { ...data, metadata, spec: after, ...(status && { status }) };
  const options = {
    declared: data,
    previous: data,
    live: LiveField.fromObject(live, undefined),
    classifier,
    force: false,
  };
  const differences = findDrift(options).differences.filter((it) => isSignificant(it, live, classifier));
  const comparison = { declared: { data, secrets }, live, ownsObject: true, differences, classifier };
  return { ref: getObjectRef(data), urn: "urn", fields: comparison };
}

const createReport = (...comparisons) => buildReport(comparisons, { stack: "dev", strict: true, renderedCount: 0 });
const formatAll = (report) => [JSON.stringify(report), formatText(report), formatMarkdown(report)].join("\n");

test("a secret map shows neither its keys nor its size", async () => {
  const fields = { "f:users": { "f:alice": {}, "f:carol": {} } };
  const users = [{ users: { alice: "a", bob: "b" } }, { users: { alice: "x", carol: "y" } }];
  const report = await createReport(compareSpecs(...users, { ...fields }, { secrets: [["spec", "users"]] }));
  assert.deepEqual(new Set(report.objects[0].fields.map(({ path }) => path)), new Set(["spec.users"]));
  assert.doesNotMatch(formatAll(report), /alice|bob|carol/);
});

test("a short secret stays masked when a person moves it in a list or renames its item", async () => {
  const before = { args: ["--pin", "q7"], env: [{ name: "A", value: "z9" }] };
  const after = { args: ["q7", "--pin"], env: [{ name: "B", value: "z9" }] };
  const fields = { "f:args": {}, "f:env": { 'k:{"name":"B"}': { "f:name": {}, "f:value": {} } } };
  const secrets = [
    ["spec", "args", 1],
    ["spec", "env", 0, "value"],
  ];
  const report = await createReport(compareSpecs(before, after, fields, { secrets }));
  assert.equal(report.objects[0].fields.length, 5);
  assert.doesNotMatch(formatAll(report), /q7|z9/);
});

test("a value that a person wrote over a secret is masked in a condition and in another object", async () => {
  const status = { conditions: [{ type: "Ready", status: "False", message: "cannot reach written-over-it" }] };
  const options = { secrets: [["spec", "url"]], status };
  const report = await createReport(
    compareSpecs({ url: "public" }, { url: "written-over-it/path" }, { "f:url": {} }, { name: "other" }),
    compareSpecs({ url: "declared-url" }, { url: "written-over-it" }, { "f:url": {} }, options),
  );
  assert.match(formatText(report), /Unhealthy\n.*clock\n.*cannot reach \[secret\]/);
  assert.doesNotMatch(formatAll(report), /written-over-it|declared-url/);
});

test("the defaults of an imported object that kubectl created are not additions", () => {
  const compareAs = (manager) => compareSpecs({}, { size: 1 }, { "f:size": {} }, { manager }).fields.differences;
  assert.equal(compareAs("kubectl-client-side-apply").length, 0);
  assert.equal(compareAs("kubectl-patch").length, 1);
});

test("objects that fail with the same error share one entry", async () => {
  const error = new ProviderError("the cluster is unreachable.", { code: "ClusterUnreachable", hint: "Check it." });
  const refs = ["a", "b"].map((name) => ({ apiVersion: "v1", kind: "Node", name }));
  assert.equal(
    formatText(await createReport(...refs.map((ref) => ({ ref, urn: "urn", error })))),
    `Not checked
  Node a, Node b
    the cluster is unreachable. [ClusterUnreachable]
        Check it.

Stack dev, 2 objects: 0 drifted, 0 unhealthy, 2 not checked.`,
  );
});

test("a value or a manager's name cannot leave its code block, or send escape sequences", async () => {
  const text = "```\n@everyone <b>\u001b[2J\n";
  const report = await createReport(
    compareSpecs({ note: "" }, { note: text }, { "f:note": {} }, { manager: `kubectl ${text}` }),
  );
  const [, prose] = /^(.*)^````diff\n.*\n````$/ms.exec(formatMarkdown(report));
  assert.doesNotMatch(prose, /everyone/);
  assert.ok(!(formatMarkdown(report) + formatText(report)).includes("\u001b"));
});

test("Markdown fits in a comment, and omits details before it omits an object", async () => {
  const createDrift = (_, index) =>
    compareSpecs({ note: "x".repeat(150) }, { note: "y".repeat(150) }, { "f:note": {} }, { name: `w${index}` });
  const markdown = formatMarkdown(await createReport(...Array.from({ length: 600 }, createDrift)));
  assert.ok(markdown.length < 65_536);
  assert.equal(markdown.match(/`Widget w\d+`/g).length, 600);
  const truncated = formatMarkdown(await createReport(...Array.from({ length: 5000 }, createDrift)));
  assert.ok(truncated.length < 65_536);
  assert.match(truncated, /5000 drifted.*\d+ more objects/s);
});

test("an exported state has its nested secrets unwrapped, and a parse error quotes none of it", () => {
  const wrap = (value) => ({ [SIGNATURE_KEY]: SECRET, plaintext: JSON.stringify(value) });
  const resources = [{ urn: "urn", custom: true, inputs: { list: [wrap({ inner: wrap("x") })] } }];
  assert.deepEqual(parseStackExport(JSON.stringify({ deployment: { resources } }))[0].inputs, {
    data: { list: [{ inner: "x" }] },
    secrets: [
      ["list", 0],
      ["list", 0, "inner"],
    ],
  });
  assert.throws(
    () => parseStackExport("hunter2"),
    ({ message }) => !message.includes("hunter2"),
  );
});
