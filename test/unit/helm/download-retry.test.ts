import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { locateChart } from "../../../src/helm/locate.ts";
import { readChartSource } from "../../../src/helm/source.ts";
import { readText } from "../../../src/system/read-source.ts";
import { buildChartSpec, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";
import { startChartRegistry, startChartRepository } from "../../support/chart-servers.ts";

const CHART = buildChartSpec({});

/** Starts a repository that has `CHART`, and answers its first request for `failingPath` with `status`. */
async function startFailingRepository(t, failingPath: string, status: number) {
  const failures = new Map([[failingPath, status]]);
  const repository = await startChartRepository(t, { failures });
  repository.publish(CHART);
  return { ...repository, failures };
}

for (const helmVersion of [3, 4] as const) {
  test(`Helm ${helmVersion} downloads a chart again after a 429, a 5xx or a 618`, async (t) => {
    const { context, directory } = await useHelm(t, helmVersion);
    const locate = async (inputs) => locateChart(await readChartSource(inputs, t.signal), context);
    const assertRetried = async (failingPath: string, status: number, getInputs) => {
      const { url, failures } = await startFailingRepository(t, failingPath, status);
      assert.ok(await locate(getInputs(url)));
      assert.equal(failures.size, 0);
    };
    const writeParentChart = (repository: string) => {
      const dependencies = [{ name: "web", version: "1.0.0", repository }];
      return writeChart(join(directory, "parent"), buildChartSpec({}, { name: "parent", dependencies }));
    };
    const assertRegistryRetried = async () => {
      const failures = new Map([["/v2/charts/web/manifests/1.0.0", 618]]);
      const chart = (await startChartRegistry(t, { failures })).publish(CHART);
      assert.ok(await locate({ chart, version: "1.0.0", plainHttp: true }));
      assert.equal(failures.size, 0);
    };
    const credentials = { username: "reader", password: "example-password" };
    await Promise.all([
      assertRetried("/index.yaml", 429, (repo) => ({ chart: "web", repositoryOpts: { repo } })),
      assertRetried("/index.yaml", 502, (repo) => ({ chart: "web", repositoryOpts: { repo, ...credentials } })),
      assertRetried("/web-1.0.0.tgz", 618, (url) => ({ chart: `${url}/web-1.0.0.tgz` })),
      assertRetried("/index.yaml", 503, (url) => ({ chart: writeParentChart(url), dependencyUpdate: true })),
      assertRegistryRetried(),
    ]);

    const { url, requests } = await startFailingRepository(t, "/web-1.0.0.tgz", 404);
    await assert.rejects(locate({ chart: `${url}/web-1.0.0.tgz` }), /404/);
    assert.equal(requests.length, 1);
  });
}

test("a manifest is downloaded again after a 503, but not after a 403", async (t) => {
  const transient = await startFailingRepository(t, "/index.yaml", 503);
  assert.match(await readText(`${transient.url}/index.yaml`, t.signal), /entries/);
  const permanent = await startFailingRepository(t, "/index.yaml", 403);
  await assert.rejects(readText(`${permanent.url}/index.yaml`, t.signal), /returned 403/);
});
