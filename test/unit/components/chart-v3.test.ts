import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { invokeHelmTemplate } from "../../../src/components/chart-v3.ts";
import { ClusterNotFoundError } from "../../../src/kube/errors.ts";
import { ChildRegistry } from "../../../src/provider/child-registry.ts";
import { buildChartSpec, buildConfigMapTemplate, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";

test("a Chart v3 renders for a removed context only with deleteUnreachable or skipUpdateUnreachable", async (t) => {
  const { directory } = await useHelm(t, 3);
  const path = writeChart(
    join(directory, "web"),
    buildChartSpec({ "templates/a.yaml": buildConfigMapTemplate("a", {}) }),
  );
  const error = new ClusterNotFoundError("there is no context.", { code: "InvalidKubeconfig" });
  const rejectRequest = () => Promise.reject(error);
  const invokeWithSettings = (settings) => {
    const session = {
      settings: { helm: {}, ...settings },
      cluster: { getServerVersion: rejectRequest, client: { getDiscovery: rejectRequest } },
      children: new ChildRegistry(),
      getDefaultNamespace: rejectRequest,
    };
    const data = { jsonOpts: JSON.stringify({ path, release_name: "shop" }) };
    return invokeHelmTemplate({ data, secrets: [] }, session, { urn: "", signal: t.signal, report: { warnOnce() {} } });
  };

  await assert.rejects(invokeWithSettings({}), error);
  for (const settings of [{ deleteUnreachable: true }, { skipUpdateUnreachable: true }]) {
    const [object] = await invokeWithSettings(settings);
    assert.equal(object.metadata.name, "shop-a");
  }
});
