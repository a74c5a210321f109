import assert from "node:assert/strict";
import { test } from "node:test";
import { EngineEvents } from "../../../src/cli/preview/engine-events.ts";
import { buildReport } from "../../../src/cli/try/report.ts";
import { withCode } from "../../../src/util/codes.ts";

const CONFIG_MAP = "urn:pulumi:dev::test::kubernetes:core/v1:ConfigMap::settings";
const CHART = "urn:pulumi:dev::test::kubernetes:helm.sh/v4:Chart::main";
const STACK = "urn:pulumi:dev::test::pulumi:pulumi:Stack::test-dev";
const NO_CHANGES = { objects: [], resources: [] };

function createPreview(...diagnostics) {
  const preview = new EngineEvents();
  for (const [urn, severity, text, code] of diagnostics) {
    preview.addEvent({ diagnosticEvent: { urn, severity, message: code ? withCode(text, code) : text } });
  }
  return preview;
}

test("messages are classified by their code, whatever their wording", () => {
  const plain = createPreview(
    [CONFIG_MAP, "error", "a", "UnknownField"],
    [CONFIG_MAP, "warning", "b\n    detail", "Drift"],
    ["", "info", "c", "GeneratedValue"],
    [CONFIG_MAP, "error", "d", "Drift"],
    [CONFIG_MAP, "warning", "it has drifted, and is generated", "ServerWarning"],
    [STACK, "warning", "program output", "Drift"],
  );
  const { json, text } = buildReport(
    "dev",
    NO_CHANGES,
    plain,
    createPreview([CONFIG_MAP, "info", "planned", "Restart"]),
  );
  const { droppedFields, drift, generatedValues, errors, notes } = json;
  assert.deepEqual(
    [droppedFields, drift, generatedValues, errors, notes].map((messages) => messages.map(({ text }) => text)),
    [["a"], ["b\n    detail"], ["c"], ["d"], ["it has drifted, and is generated"]],
  );
  assert.deepEqual(Object.keys(drift[0]), ["urn", "severity", "text"]);
  assert.doesNotMatch(text, /\[\w+\]/);
});

test("a message is prefixed with its resource unless it identifies the object", () => {
  const refreshed = createPreview(
    [CONFIG_MAP, "warning", "ConfigMap default/settings has drifted.", "Drift"],
    [CHART, "info", "Chart db generates a password.", "GeneratedValue"],
  );
  refreshed.addEvent({ resOutputsEvent: { metadata: { op: "refresh", urn: CONFIG_MAP } } });
  const { text } = buildReport("dev", NO_CHANGES, createPreview(), refreshed);
  assert.match(text, /^ {2}ConfigMap default\/settings has drifted\.\n {2}ConfigMap settings: it has been deleted/m);
  assert.match(text, /^ {2}Chart main: Chart db generates/m);
});
