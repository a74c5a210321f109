import assert from "node:assert/strict";
import { test } from "node:test";
import { micromark } from "micromark";
import { gfm, gfmHtml } from "micromark-extension-gfm";
import { EngineEvents } from "../../../src/cli/preview/engine-events.ts";
import { formatMarkdown } from "../../../src/cli/preview/markdown.ts";
import { buildPreviewReport } from "../../../src/cli/preview/report.ts";
import { formatText } from "../../../src/cli/preview/text.ts";
import { MAX_COMMENT_LENGTH } from "../../../src/cli/report/fold.ts";
import { RELEASE_TYPE } from "../../../src/kinds/object.ts";
import { assertValidReport, listReportedObjects } from "../../support/preview-report.ts";

const toUrn = (type: string, name: string) => `urn:pulumi:dev::shop::${type}::${name}`;
const toOwner = (name: string) => ({ urn: toUrn(RELEASE_TYPE, name), type: RELEASE_TYPE, name });
const EMPTY_REPORT = {
  schemaVersion: 1,
  stack: "dev",
  complete: true,
  failedOn: [],
  objects: [],
  resources: [],
  messages: [],
};

function buildRecord(name: string, fields = {}) {
  const identity = { apiVersion: "v1", kind: "ConfigMap", namespace: "shop", name };
  return { ...identity, owner: toOwner("web"), action: "update", changes: [], impact: [], notes: [], ...fields };
}

/** Returns the report on `steps`, each an operation, a type, a name, the provider's records and the old state. */
function reportSteps(steps, failOn = []) {
  const events = new EngineEvents();
  const plansByUrn = new Map();
  for (const [op, type, name, records, old] of steps) {
    const [urn, outputs] = [toUrn(type, name), { apiVersion: "v1", kind: type.split(":").at(-1), metadata: { name } }];
    const metadata = { op, urn, diffs: ["data"], old: { custom: true, id: name, outputs, ...old } };
    events.addEvent({ resourcePreEvent: { metadata } });
    if (records) plansByUrn.set(urn, records);
  }
  events.finish(0);
  const report = buildPreviewReport({ events, plansByUrn }, new Map(), failOn);
  return { events, report: assertValidReport(JSON.parse(JSON.stringify(report))) };
}

test("a Release whose objects cannot be listed matches every --fail-on value, unless it is new", () => {
  const records = [{ type: "incomplete", reason: "values is not known yet." }];
  const { report } = reportSteps([["update", RELEASE_TYPE, "web", records]], ["data-loss"]);
  assert.deepEqual(report.failedOn, ["data-loss"]);
  assert.match(formatText(report), /Release web: its objects are not all listed.*cannot be ruled out/s);
  assert.doesNotMatch(formatMarkdown(report), /no data loss|No Kubernetes object changes/i);
  const created = reportSteps([["create", RELEASE_TYPE, "web", records]], ["data-loss", "unconfirmed"]);
  assert.deepEqual(created.report.failedOn, ["unconfirmed"]);
});

test("a change for which the provider sent no plan is still reported", () => {
  const { report } = reportSteps([
    ["replace", "kubernetes:core/v1:PersistentVolumeClaim", "data"],
    ["update", RELEASE_TYPE, "web"],
    ["delete", "aws:s3/bucket:Bucket", "logs"],
    ["same", "aws:s3/bucket:Bucket", "assets"],
  ]);
  assert.deepEqual(listReportedObjects(report), [
    "replace PersistentVolumeClaim data: data-loss, replace, unconfirmed",
  ]);
  assert.match(report.resources[0].incomplete, /no plan/);
  assert.match(formatText(report), /^Resources\n {2}update Release web\n {2}delete aws:s3\/bucket:Bucket logs\n\n/m);
});

test("deleting a resource of another provider matches --fail-on, and the report does not rule out data loss", () => {
  const steps = [
    ["delete", "aws:rds/instance:Instance", "orders"],
    ["replace", "pulumi:providers:kubernetes", "cluster"],
    ["update", "kubernetes:core/v1:ConfigMap", "settings"],
  ];
  const { report } = reportSteps(steps, ["delete", "replace"]);
  assert.deepEqual(report.failedOn, ["delete"]);
  assert.match(
    formatMarkdown(report),
    /\*\* No replacement, .*\*\*Deleted\*\* \| 1 object: `aws:rds\/instance:Instance orders`/s,
  );
});

test("an update of the state alone, as of an expired Job, changes no object", () => {
  const { report } = reportSteps([["update", "kubernetes:batch/v1:Job", "migrate", [{ type: "state-only" }]]]);
  assert.deepEqual(report.objects, []);
  assert.match(formatText(report), /Job migrate: only the Pulumi state changes\n\nNo Kubernetes object changes/);
});

test("the old copy that an interrupted replacement left behind is a deletion", () => {
  const type = "kubernetes:core/v1:ConfigMap";
  const { events } = reportSteps([
    ["delete-replaced", type, "a"],
    ["replace", type, "a"],
    ["same", type, "b"],
    ["delete-replaced", type, "b", undefined, { id: "b-old" }],
  ]);
  assert.deepEqual(
    events.steps.map(({ operation }) => operation),
    ["replace", "same", "delete"],
  );
});

test("the same change in many objects is one line with a count", () => {
  const label = { path: 'metadata.labels["helm.sh/chart"]', action: "update", before: "web-1", after: "web-2" };
  const objects = ["a", "b", "c", "d"].map((name) => buildRecord(name, { changes: [{ ...label }] }));
  objects[0].changes.push({ path: "data.level", action: "update", before: "info", after: "debug" });
  for (const output of [formatText, formatMarkdown].map((format) => format({ ...EMPTY_REPORT, objects }))) {
    assert.deepEqual(output.match(/helm\.sh\/chart.*/g), ['helm.sh/chart"]: "web-1" => "web-2" (4 objects)']);
    assert.deepEqual(output.match(/update ConfigMap \S+/g), ["update ConfigMap shop/a"]);
  }
});

test("users' text changes nothing in the page", () => {
  const render = (text: string) => {
    const owner = toOwner(text);
    const changes = [
      { path: text, action: "update", before: text, after: `${text}!` },
      { path: "data.script", action: "add", after: `a\n${text}\nb` },
    ];
    const impact = [
      { type: "replace", reason: text },
      { type: "image", before: text, after: `${text}!` },
      { type: "hook", event: text },
      { type: "rbac", description: text, sensitive: true },
    ];
    const markdown = formatMarkdown({
      ...EMPTY_REPORT,
      stack: text,
      objects: [buildRecord(text, { owner, changes, impact, notes: [text] })],
      resources: [{ ...owner, operation: "update", chart: { name: text, after: text } }],
      messages: ["error", "warning"].map((severity) => ({ urn: owner.urn, severity, text })),
    });
    const html = micromark(markdown, { allowDangerousHtml: true, extensions: [gfm()], htmlExtensions: [gfmHtml()] });
    // GitHub finds no mention or reference in code, and code without a tag cannot change the structure.
    return html.replace(/(<code[^>]*>)[^<]*/g, "$1");
  };
  const texts = [
    "`a` ``b``",
    "\n```\n# a\n````\n",
    "a|b\\|c\\",
    "</code></summary></details><img src=x>",
    "@team #1 :tada: www.example.com a@example.com",
    "*a* _b_ ~~c~~ [d](e) `",
    "a\r\n\r\n> b",
  ];
  for (const text of texts) assert.equal(render(text), render("plain"), text);
});

test("the text format has no control character from a value", () => {
  const text = "a\x1b[2J\rb\u202e";
  const changes = [{ path: text, action: "add", after: text }];
  const objects = [buildRecord(text, { changes, impact: [{ type: "replace", reason: text }], notes: [text] })];
  const output = formatText({ ...EMPTY_REPORT, objects, messages: [{ severity: "error", text }] });
  assert.doesNotMatch(output.replaceAll("\n", ""), /[\p{Cc}\u202e]/u);
});

test("Markdown folds its diffs to fit a comment, and keeps all impact", () => {
  const objects = Array.from({ length: 600 }, (_, index) => {
    const changes = Array.from({ length: 20 }, (_, key) => ({
      path: `data.k${key}`,
      action: "add",
      after: `${index}`.repeat(30),
    }));
    const impact = [{ type: "replace", reason: "changing data" }];
    return buildRecord(`object-${index}`, {
      owner: toOwner(`release-${index % 12}`),
      action: "replace",
      changes,
      impact,
    });
  });
  const markdown = formatMarkdown({ ...EMPTY_REPORT, objects });
  assert.ok(markdown.length < MAX_COMMENT_LENGTH);
  assert.equal(markdown.match(/^\| `ConfigMap shop\/object-\d+` \| `changing data` \|$/gm).length, objects.length);
  assert.equal(markdown.match(/<summary><code>Release/g).length, 12);
});

test("Markdown fits a comment for any size, and data loss is the last list to be cut", () => {
  const objects = Array.from({ length: 20_000 }, (_, index) => {
    const impact = [{ type: "delete" }, ...(index < 300 ? [{ type: "data-loss", description: "its data" }] : [])];
    return buildRecord(`object-${index}`, { owner: toOwner(`release-${index % 500}`), action: "delete", impact });
  });
  const messages = objects.map(({ name }) => ({ severity: "error", text: name.repeat(200) }));
  const markdown = formatMarkdown({ ...EMPTY_REPORT, objects, messages });
  assert.ok(markdown.length < MAX_COMMENT_LENGTH);
  assert.match(markdown, /\*\*Deleted\*\* \| 20000 objects/);
  assert.equal(markdown.match(/deletes its data/g).length, 300);
});
