import assert from "node:assert/strict";
import { test } from "node:test";
import { buildBackup } from "../../../src/apply/volumes/recreate.ts";
import { compareSizes, withLiveSizes } from "../../../src/apply/volumes/sizes.ts";
import { isPvcOfTemplate, isSameOrRecreated } from "../../../src/kinds/volume-claim-templates.ts";
import { UNKNOWN } from "../../../src/util/properties.ts";

function buildStatefulSet(sizes: Record<string, string>, uid = "first") {
  const volumeClaimTemplates = Object.entries(sizes).map(([name, storage]) => ({
    metadata: { name },
    spec: { resources: { requests: { storage } } },
  }));
  return { apiVersion: "apps/v1", kind: "StatefulSet", metadata: { name: "db", uid }, spec: { volumeClaimTemplates } };
}

for (const [title, [applied, live, desired], overrides, expected] of [
  ["a larger size is a resize", ["1Gi", "1Gi", "2Gi"], {}, "resizes"],
  ["a reduced size is a resize", ["2Gi", "2Gi", "1Gi"], {}, "resizes"],
  ["another notation is no change", ["1Gi", "1Gi", "1024Mi"], {}, undefined],
  ["an unknown size is left to the update", ["1Gi", "1Gi", UNKNOWN], {}, undefined],
  ["a size that someone else has raised is retained", ["1Gi", "2Gi", "1Gi"], {}, "retained"],
  ["a rollback retains the larger size", ["2Gi", "2Gi", "1Gi"], { isRollback: true }, "retained"],
  [
    "an ignored size is no change",
    ["2Gi", "1Gi", "2Gi"],
    { ignoreChanges: [["spec", "volumeClaimTemplates"]] },
    undefined,
  ],
]) {
  test(title, () => {
    const state = { applied: buildStatefulSet({ data: applied }) };
    const options = { inputs: buildStatefulSet({ data: desired }), state, ignoreChanges: [], ...overrides };
    const resize = { templateName: "data", liveSize: live, desiredSize: desired };
    assert.deepEqual(compareSizes(options, buildStatefulSet({ data: live })), {
      resizes: [],
      retained: [],
      ...(expected && { [expected]: [resize] }),
    });
  });
}

test("templates are matched by name", () => {
  const inputs = buildStatefulSet({ added: "9Gi", logs: "3Gi", data: "1Gi" });
  const live = buildStatefulSet({ data: "1Gi", logs: "2Gi" });
  assert.deepEqual(withLiveSizes(inputs, live), buildStatefulSet({ added: "9Gi", logs: "2Gi", data: "1Gi" }));
});

test("only a PVC with the template's name, the StatefulSet's name and an ordinal belongs to it", () => {
  const names = ["data-db-0", "data-db-12", "data-db-1-0", "data-db-01", "data-db-", "logs-db-0", "data-db2-0"];
  const matches = names.filter((name) => isPvcOfTemplate({ metadata: { name } }, buildStatefulSet({}), "data"));
  assert.deepEqual(matches, ["data-db-0", "data-db-12"]);
});

test("a StatefulSet is recognized after two recreations, and one that someone else created is not", () => {
  const recreate = (statefulSet, uid) => ({ metadata: { ...buildBackup(statefulSet).metadata, uid } });
  const recorded = buildStatefulSet({});
  assert.equal(isSameOrRecreated(recreate(recreate(recorded, "second"), "third"), recorded), true);
  assert.equal(isSameOrRecreated(buildStatefulSet({}, "other"), recorded), false);
});
