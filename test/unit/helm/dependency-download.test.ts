import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createCertificateAuthority, issueCertificate } from "../../../sandbox/certificates.ts";
import { locateChart } from "../../../src/helm/locate.ts";
import { readChartSource } from "../../../src/helm/source.ts";
import { buildChartSpec, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";
import { startChartRegistry, startChartRepository } from "../../support/chart-servers.ts";

for (const version of [3, 4] as const) {
  test(`dependencies are downloaded with the TLS files of repositoryOpts, with Helm ${version}`, async (t) => {
    const { directory, context, readRemainingFiles } = await useHelm(t, version);
    await createCertificateAuthority(directory);
    const clientCertificate = await issueCertificate(directory, "client", "/CN=client");
    const [caFile, certFile, keyFile] = ["ca.crt", "client.crt", "client.key"].map((name) => join(directory, name));
    const tls = { ...(await issueCertificate(directory, "server", "/CN=server")), ca: readFileSync(caFile, "utf8") };
    const credentials = { username: "reader", password: "repository-password" };
    const servers = {
      unlisted: await startChartRepository(t, { tls }),
      added: await startChartRepository(t, { tls, credentials }),
      registry: await startChartRegistry(t, { tls }),
    };
    const dependencies = Object.entries(servers).map(([name, server]) => {
      server.publish(buildChartSpec({}, { name }));
      return { name, version: "1.0.0", repository: server.url };
    });
    const settings = { repositoryConfigPath: join(directory, "repositories.yaml") };
    const repositories = [{ name: "added", url: servers.added.url, caFile: "", ...credentials }];
    writeFileSync(settings.repositoryConfigPath, JSON.stringify({ repositories }));

    const chart = writeChart(join(directory, "chart"), buildChartSpec({}, { dependencies }));
    const inputs = { chart, dependencyUpdate: true, repositoryOpts: { caFile, certFile, keyFile } };
    const { files } = await locateChart(await readChartSource(inputs, t.signal), { ...context, settings });
    assert.equal([...files.keys()].filter((name) => /^charts\/.*Chart\.yaml$/.test(name)).length, 3);
    for (const secret of [credentials.password, clientCertificate.key])
      assert.ok(!readRemainingFiles().includes(secret));
  });
}
