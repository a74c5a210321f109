import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { loadChart } from "../../../src/components/chart-v4.ts";
import { ChildRegistry } from "../../../src/provider/child-registry.ts";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";

const V3_URN_PREFIX = "urn:pulumi:dev::app::kubernetes:helm.sh/v3:Chart$kubernetes:core/v1:ConfigMap::";

/** Loads a deployed chart with one ordinary object and one hook. */
async function loadDeployedChart(t, settings) {
  const { directory } = await useHelm(t, 3);
  const spec = buildChartSpec({
    "templates/a.yaml": buildConfigMapTemplate("a", {}),
    "templates/hook.yaml": buildConfigMapTemplate("hook", {}, { "helm.sh/hook": "pre-install" }),
  });
  const getDiscovery = async () => ({ kind: "APIGroupDiscoveryList", items: [] });
  const session = {
    settings: { helm: {}, ...settings },
    cluster: { getServerVersion: async () => "v1.32.0", client: { getDiscovery } },
    children: new ChildRegistry(),
    getDefaultNamespace: async () => "sales",
    isNamespaced: async () => true,
    getLiveObject: async () => ({}),
  };
  const inputs = { data: { chart: writeChart(join(directory, "web"), spec), includeHooks: true }, secrets: [] };
  const call = { urn: "urn:pulumi:dev::app::kubernetes:helm.sh/v4:Chart::shop", signal: t.signal, report: {} };
  const { manifests, getAliasUrns } = await loadChart({ name: "shop", inputs, preview: false, session, call });
  const hookCallbacks = session.children.getCallbacks(`${V3_URN_PREFIX}sales/shop-hook`);
  return { names: manifests.map(({ object }) => object.metadata.name), getAliasUrns, hookCallbacks };
}

test("a deployed Chart v4 aliases the children of a Chart v3, and retains its hooks", async (t) => {
  const { names, getAliasUrns, hookCallbacks } = await loadDeployedChart(t, {});
  assert.deepEqual(names, ["shop-a"]);
  const aliasUrns = getAliasUrns({ apiVersion: "v1", kind: "ConfigMap", name: "shop-a" });
  assert.deepEqual(aliasUrns, [`${V3_URN_PREFIX}sales/shop-a`, `${V3_URN_PREFIX}shop-a`]);
  assert.equal(hookCallbacks[0].shouldRetain({ report: { info() {} } }), true);
});

test("in render mode, hooks are ordinary children", async (t) => {
  const { names, hookCallbacks } = await loadDeployedChart(t, { renderYamlToDirectory: "output" });
  assert.deepEqual(names, ["shop-a", "shop-hook"]);
  assert.deepEqual(hookCallbacks, []);
});
