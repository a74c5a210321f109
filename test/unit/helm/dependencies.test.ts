import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { readChartFiles } from "../../../src/helm/chart-files.ts";
import { reportChartWarnings } from "../../../src/helm/dependencies.ts";
import { createRenderer } from "../../../src/helm/render.ts";
import { getChartCrds } from "../../../src/resources/release/crds.ts";
import { writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";

function buildChartFiles(prefix: string, name: string, dependencies = [], values = {}) {
  return {
    [`${prefix}Chart.yaml`]: {
      apiVersion: "v2",
      name,
      version: "1.0.0",
      dependencies: dependencies.map((entry) => ({ ...entry, version: "1.0.0" })),
    },
    [`${prefix}values.yaml`]: values,
    [`${prefix}crds/own.yaml`]: {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name },
    },
  };
}

const FILES = {
  ...buildChartFiles("", "top", [
    { name: "plain", condition: "plain.enabled,global.all", tags: ["extras"] },
    { name: "disabled", condition: "disabled.enabled" },
    { name: "aliased", alias: "first", condition: "first.enabled" },
    { name: "aliased", alias: "second", condition: "second.enabled" },
  ]),
  ...buildChartFiles("charts/plain/", "plain", [
    { name: "deep", condition: "deep.enabled,global.deep", tags: ["depths"] },
  ]),
  ...buildChartFiles("charts/plain/charts/deep/", "deep"),
  ...buildChartFiles("charts/disabled/", "disabled", [], { enabled: false }),
  ...buildChartFiles("charts/aliased/", "aliased"),
  ...buildChartFiles("charts/unlisted/", "unlisted"),
};

const arbitraryPartial = (fields) => fc.record(fields, { requiredKeys: [] });
const toggle = arbitraryPartial({ enabled: fc.boolean() });
const values = arbitraryPartial({
  plain: arbitraryPartial({ enabled: fc.boolean(), deep: toggle }),
  disabled: toggle,
  first: toggle,
  second: toggle,
  unlisted: toggle,
  global: arbitraryPartial({ all: fc.boolean(), deep: fc.boolean() }),
  tags: arbitraryPartial({ extras: fc.boolean(), depths: fc.boolean() }),
});

for (const version of [3, 4] as const) {
  test(`a release installs the CRDs of only the subcharts that Helm ${version} loads`, async (t) => {
    const helm = await useHelm(t, version);
    const path = writeChart(join(helm.directory, "top"), FILES);
    const files = await readChartFiles(path);
    const render = createRenderer(
      { releaseName: "a", namespace: "b", capabilities: {}, includeCrds: true },
      helm.context,
    );
    const getNames = (objects) => [...new Set(objects.map(({ metadata }) => metadata.name))].sort();
    const assertMatchesHelm = async (chartValues) =>
      assert.deepEqual(
        getNames(getChartCrds({ files }, chartValues).map(({ withoutSchemas }) => withoutSchemas)),
        getNames((await render(path, chartValues, { lookup: false })).map(({ object }) => object)),
      );
    await fc.assert(fc.property(values, assertMatchesHelm), { seed: 1, numRuns: 40 });
  });
}

test("a subchart causes a warning only if its version is outside the range of its dependency", () => {
  const hasWarning = ([range, version]) => {
    const toFile = (content) => Buffer.from(JSON.stringify(content));
    const files = new Map([
      ["Chart.yaml", toFile({ dependencies: [{ name: "db", version: range }] })],
      ["charts/db/Chart.yaml", toFile({ name: "db", version })],
    ]);
    const warnings = [];
    reportChartWarnings({ metadata: { name: "web" }, files }, { warn: (code) => warnings.push(code) });
    return warnings.length > 0;
  };
  const satisfied = [
    ["1.x.x", "1.2.3"],
    ["v1.2.3", "1.2.3+build"],
    ["1.2.3", "v1.2.3"],
    [">= 1.0, < 2.0", "1.5.0"],
    ["^1.0.0-0", "1.2.0-rc.1"],
    ["1.0 - 2.0", "1.5.0"],
    ["!=1.0.0", "1.1.0"],
    ["1.2", "1.2"],
    [undefined, "1.0.0"],
  ];
  const unsatisfied = [
    ["~2.0.0", "1.0.0"],
    ["1.0.1", "1.0.0"],
    [">=1.0.0,<2.0.0", "2.0.0"],
    ["2.0.0", "2.0.0-rc.1"],
  ];
  assert.deepEqual([...satisfied, ...unsatisfied].filter(hasWarning), unsatisfied);
});
