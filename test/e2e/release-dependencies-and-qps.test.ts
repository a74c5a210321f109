import assert from "node:assert/strict";
import * as k8s from "@pulumi/kubernetes";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { startChartRepository } from "../support/chart-servers.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { scenario } from "../support/index.ts";
import { declareRelease, writeLocalChart } from "../support/releases.ts";

scenario("dependencyUpdate deploys the version that a changed range requires", async (t) => {
  const repository = await startChartRepository(t);
  const files = { "templates/db.yaml": buildConfigMapTemplate("db", { version: ".Chart.Version" }) };
  for (const version of ["1.0.0", "2.0.0"]) repository.publish(buildChartSpec(files, { name: "db", version }));
  const stack = t.createStack();
  for (const version of ["1.0.0", "2.0.0"]) {
    const dependencies = [{ name: "db", version: `~${version}`, repository: repository.url }];
    const [releaseChart, componentChart] = ["release", "component"].map((directory) =>
      writeLocalChart(t, buildChartSpec({}, { dependencies }), directory),
    );
    await stack.up(() => {
      declareRelease({ chart: releaseChart, dependencyUpdate: true });
      new k8s.helm.v4.Chart("component", { chart: componentChart, dependencyUpdate: true });
    });
    for (const name of ["web-db", "component-db"])
      assert.deepEqual((await t.kube.get("ConfigMap", name)).data, { version });
  }
});

scenario("kubeClientSettings.qps limits the requests of a release", async (t) => {
  const [qps, objectCount] = [20, 15];
  const proxy = await FaultProxy.start(t);
  const templates = Array.from({ length: objectCount }, (_, index) => buildConfigMapTemplate(`c${index}`, { a: "1" }));
  const chart = writeLocalChart(t, buildChartSpec({ "templates/all.yaml": templates.join("\n---\n") }));
  await t.createStack().up(() => {
    const kubeClientSettings = { qps, burst: 1 };
    const provider = new k8s.Provider("limited", { kubeconfig: proxy.buildKubeconfig(), kubeClientSettings });
    declareRelease({ chart }, { provider });
  });
  const writes = proxy.requests.filter(({ isWrite, path }) => isWrite && path.includes("/configmaps"));
  assert.equal(writes.length, objectCount);
  // Half of the nominal duration allows for a delay of the first request.
  const durationMs = writes.at(-1).timestampMs - writes[0].timestampMs;
  assert.ok(durationMs > (500 * objectCount) / qps, `${objectCount} writes took ${durationMs} ms.`);
});
