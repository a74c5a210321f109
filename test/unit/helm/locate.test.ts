import assert from "node:assert/strict";
import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createCertificateAuthority, issueCertificate } from "../../../sandbox/certificates.ts";
import { runProcess } from "../../../sandbox/processes.ts";
import { locateChart } from "../../../src/helm/locate.ts";
import { readChartSource } from "../../../src/helm/source.ts";
import { getCacheDirectory } from "../../../src/system/files.ts";
import { buildChartSpec, packChart, writeChart } from "../../support/chart-files.ts";
import { useHelm } from "../../support/chart-helm.ts";
import { startChartRegistry, startChartRepository } from "../../support/chart-servers.ts";
import { getFixturePath } from "../../support/objects.ts";

const { signal } = new AbortController();
const locateFromInputs = async (inputs) => locateChart(await readChartSource(inputs, signal), { settings: {}, signal });
const getVersion = async (inputs) => (await locateFromInputs(inputs)).metadata.version;
const buildVersionedChart = (version: string) => buildChartSpec({}, { version });
const credentials = { username: "reader", password: "pa$$ w/örd:@1" };

function assertCredentialsHidden(helm) {
  const recordedOutput = helm.commands().join("\n") + helm.readRemainingFiles();
  for (const text of [
    "pa$$",
    "pa%24%24",
    Buffer.from(`${credentials.username}:${credentials.password}`).toString("base64"),
  ]) {
    assert.ok(!recordedOutput.includes(text), `${text} was left in a command line or a file`);
  }
}

async function createCertificates(directory: string) {
  await createCertificateAuthority(directory);
  const server = await issueCertificate(directory, "server", "/CN=server");
  await issueCertificate(directory, "client", "/CN=client");
  const [caFile, certFile, keyFile] = ["ca.crt", "client.crt", "client.key"].map((name) => join(directory, name));
  return { tls: { ...server, ca: readFileSync(caFile, "utf8") }, files: { caFile, certFile, keyFile } };
}

for (const version of [3, 4] as const) {
  describe(`with Helm ${version}`, () => {
    test("a repository resolves a range every time, and a pinned version once", async (t) => {
      const helm = await useHelm(t, version);
      const repository = await startChartRepository(t);
      for (const chartVersion of ["1.0.0", "1.1.0", "2.0.0", "3.0.0-rc.1"])
        repository.publish(buildVersionedChart(chartVersion));
      const web = { chart: "web", repositoryOpts: { repo: repository.url } };

      assert.equal(await getVersion(web), "2.0.0");
      assert.equal(await getVersion({ ...web, devel: true }), "3.0.0-rc.1");
      assert.equal(await getVersion({ ...web, version: "^1.0.0" }), "1.1.0");
      repository.publish(buildVersionedChart("1.2.0"));
      assert.equal(await getVersion({ ...web, version: "^1.0.0" }), "1.2.0");
      await assert.rejects(locateFromInputs({ ...web, version: "9.0.0" }), /chart web 9\.0\.0: .*not found/);

      const pinned = { ...web, version: "1.0.0" };
      const before = helm.commands().length;
      await Promise.all([locateFromInputs(pinned), locateFromInputs(pinned)]);
      const requests = repository.requests.length;
      assert.equal(await getVersion(pinned), "1.0.0");
      assert.deepEqual([helm.commands().length, repository.requests.length], [before + 1, requests]);
    });

    test("credentials and a client certificate are sent to a repository or a URL, and are not leaked", async (t) => {
      const { tls, files } = await createCertificates((await useHelm(t, version)).directory);
      const helm = await useHelm(t, version);
      const repository = await startChartRepository(t, { credentials, tls });
      const url = repository.publish(buildVersionedChart("1.0.0"));
      const repositoryOpts = { repo: repository.url, ...credentials, ...files };

      await assert.rejects(
        locateFromInputs({ chart: "web", repositoryOpts: { ...repositoryOpts, password: "wrong" } }),
        /401/,
      );
      await assert.rejects(
        locateFromInputs({ chart: "web", repositoryOpts: { ...repositoryOpts, caFile: "" } }),
        /x509/,
      );
      assert.equal(await getVersion({ chart: "web", repositoryOpts }), "1.0.0");
      assert.equal(await getVersion({ chart: url, repositoryOpts: { ...credentials, ...files } }), "1.0.0");
      const inUrl = repository.url.replace(
        "//",
        `//${credentials.username}:${encodeURIComponent(credentials.password)}@`,
      );
      assert.equal(await getVersion({ chart: "web", repositoryOpts: { repo: inUrl, ...files } }), "1.0.0");
      assertCredentialsHidden(helm);
      assert.doesNotMatch(helm.readRemainingFiles(), /PRIVATE KEY/);
    });

    test("a URL is pinned only by a version in its file name, and its errors are reported", async (t) => {
      const helm = await useHelm(t, version);
      const repository = await startChartRepository(t);
      const [pinned, latest] = [repository.publish(buildVersionedChart("1.0.0")), `${repository.url}/latest.tgz`];
      await assert.rejects(locateFromInputs({ chart: latest }), /latest\.tgz.*404/);
      for (const chartVersion of ["1.0.0", "2.0.0"]) {
        repository.files.set("latest.tgz", packChart(buildVersionedChart(chartVersion)));
        assert.equal(await getVersion({ chart: `${latest}?token=abcd1234` }), chartVersion);
      }
      assert.doesNotMatch(helm.commands().join(), /abcd1234/);
      assert.ok(repository.requests.includes("GET /latest.tgz?token=abcd1234"));

      repository.files.set("web-1.0.0.tgz", "<html>Sign in</html>");
      await assert.rejects(locateFromInputs({ chart: pinned }), /not a chart archive/);
      repository.publish(buildVersionedChart("1.0.0"));
      await locateFromInputs({ chart: pinned });
      repository.files.clear();
      assert.equal(await getVersion({ chart: pinned }), "1.0.0");
    });

    test("repo/name uses the added repository, and finds a version that its cached index lacks", async (t) => {
      await useHelm(t, version);
      const [first, second] = [await startChartRepository(t), await startChartRepository(t)];
      first.publish(buildVersionedChart("1.0.0"));
      await assert.rejects(
        locateFromInputs({ chart: "shop/web" }),
        /no repository named shop[\s\S]*helm repo add shop URL/,
      );
      await runProcess("helm", ["repo", "add", "shop", first.url]);
      first.publish(buildVersionedChart("1.1.0"));
      assert.equal(await getVersion({ chart: "web", repositoryOpts: { repo: "shop" } }), "1.0.0");
      assert.equal(await getVersion({ chart: "shop/web", version: "1.1.0" }), "1.1.0");

      second.publish(buildChartSpec({}, { version: "1.1.0", appVersion: "other" }));
      await runProcess("helm", ["repo", "add", "--force-update", "shop", second.url]);
      assert.equal((await locateFromInputs({ chart: "shop/web", version: "1.1.0" })).metadata.appVersion, "other");
    });

    test("a registry works over plain HTTP and over TLS, with credentials", async (t) => {
      const { tls, files } = await createCertificates((await useHelm(t, version)).directory);
      const helm = await useHelm(t, version);
      const publicRegistry = await startChartRegistry(t);
      const archive = join(helm.directory, "web-1.4.0.tgz");
      writeFileSync(archive, packChart(buildVersionedChart("1.4.0")));
      await runProcess("helm", ["push", "--plain-http", archive, publicRegistry.url]);
      assert.equal(await getVersion({ chart: `${publicRegistry.url}/web`, version: "1.x", plainHttp: true }), "1.4.0");
      assert.equal(
        await getVersion({ chart: "web", repositoryOpts: { repo: publicRegistry.url }, plainHttp: true }),
        "1.4.0",
      );

      const privateRegistry = await startChartRegistry(t, { credentials, tls });
      const inputs = { chart: privateRegistry.publish(buildVersionedChart("1.0.0")), version: "1.0.0" };
      await assert.rejects(
        locateFromInputs({ ...inputs, repositoryOpts: { ...credentials, ...files, password: "wrong" } }),
        /401/,
      );
      assert.equal(await getVersion({ ...inputs, repositoryOpts: { ...credentials, ...files } }), "1.0.0");
      const requests = privateRegistry.requests.length;
      await locateFromInputs({ ...inputs, repositoryOpts: { ...credentials, ...files } });
      assert.equal(privateRegistry.requests.length, requests);
      assertCredentialsHidden(helm);
    });

    test("a signature is verified, and a cached chart is not trusted under another keyring", async (t) => {
      const helm = await useHelm(t, version);
      const getSignedFixture = (name: string) => getFixturePath(`charts/signed/${name}`);
      const repository = await startChartRepository(t);
      repository.publish(buildVersionedChart("1.0.0"), readFileSync(getSignedFixture("web-1.0.0.tgz")));
      const remote = { chart: "web", version: "1.0.0", repositoryOpts: { repo: repository.url } };
      const [signerOptions, otherKeyOptions] = ["signer", "stranger"].map((key) => ({
        verify: true,
        keyring: getSignedFixture(`${key}.gpg`),
      }));

      await locateFromInputs(remote);
      await assert.rejects(locateFromInputs({ ...remote, ...signerOptions }), /provenance/);
      repository.files.set("web-1.0.0.tgz.prov", readFileSync(getSignedFixture("web-1.0.0.tgz.prov")));
      await locateFromInputs({ ...remote, ...signerOptions });
      await assert.rejects(locateFromInputs({ ...remote, ...otherKeyOptions }), /unknown entity/);

      await locateFromInputs({ chart: getSignedFixture("web-1.0.0.tgz"), ...signerOptions });
      const forged = join(helm.directory, "web-1.0.0.tgz");
      writeFileSync(forged, packChart(buildVersionedChart("1.0.0")));
      copyFileSync(getSignedFixture("web-1.0.0.tgz.prov"), `${forged}.prov`);
      await assert.rejects(locateFromInputs({ chart: forged, ...signerOptions }), /sha256 sum does not match/);
    });

    test("missing dependencies are fetched once", async (t) => {
      const helm = await useHelm(t, version);
      const repository = await startChartRepository(t);
      repository.publish(buildChartSpec({}, { name: "db" }));
      const dependencies = [{ name: "db", version: "1.x", repository: repository.url }];
      const chart = writeChart(join(helm.directory, "web"), buildChartSpec({}, { dependencies }));

      await assert.rejects(locateFromInputs({ chart }), /lacks the dependencies db[\s\S]*dependencyUpdate/);
      const { digest } = await locateFromInputs({ chart, dependencyUpdate: true });
      await locateFromInputs({ chart, dependencyUpdate: true });
      assert.equal(helm.commands().length, 1);

      // A fresh checkout has the lock and no archives.
      repository.publish(buildChartSpec({}, { name: "db", version: "1.1.0" }));
      await runProcess("helm", ["repo", "add", "shop", repository.url]);
      const trackedFiles = Object.fromEntries(
        ["Chart.yaml", "Chart.lock"].map((name) => [name, readFileSync(join(chart, name))]),
      );
      const checkout = writeChart(join(helm.directory, "checkout"), trackedFiles);
      assert.equal((await locateFromInputs({ chart: checkout })).digest, digest);
    });

    test("dependencyUpdate replaces each kind of stale archive once", async (t) => {
      const helm = await useHelm(t, version);
      const [repository, mirror] = [await startChartRepository(t), await startChartRepository(t)];
      const buildDb = (dbVersion: string, origin: string) =>
        buildChartSpec({ "origin.txt": origin }, { name: "db", version: dbVersion });
      for (const dbVersion of ["1.0.0", "2.0.0"]) repository.publish(buildDb(dbVersion, dbVersion));
      mirror.publish(buildDb("2.0.0", "mirror"));
      const chart = join(helm.directory, "web");
      const declare = (...entries) => {
        const dependencies = entries.map((entry) => ({ name: "db", repository: repository.url, ...entry }));
        writeChart(chart, buildChartSpec({}, { dependencies }));
      };
      const getOrigins = async (dependencyUpdate) => {
        const { files } = await locateFromInputs({ chart, dependencyUpdate });
        return [...files].filter(([name]) => name.endsWith("origin.txt")).map(([, content]) => String(content));
      };
      const assertUpdatedOnce = async (...expected) => {
        const commandCount = helm.commands().length;
        assert.deepEqual([await getOrigins(true), await getOrigins(true)], [expected, expected]);
        assert.equal(helm.commands().length, commandCount + 1);
      };

      declare({ version: "~1.0.0" });
      await assertUpdatedOnce("1.0.0");
      declare({ version: "~2.0.0" });
      assert.deepEqual(await getOrigins(false), ["1.0.0"]);
      await assertUpdatedOnce("2.0.0");
      declare({ version: "~2.0.0", repository: mirror.url });
      await assertUpdatedOnce("mirror");
      declare({ version: "2.0.0" }, { version: ">=1.0.0, <2.0.0", alias: "legacy" });
      await assertUpdatedOnce("1.0.0", "2.0.0");

      // Another checkout updated the lock.
      repository.publish(buildDb("1.0.1", "1.0.1"));
      writeChart(chart, { "Chart.lock": readFileSync(join(chart, "Chart.lock"), "utf8").replace("1.0.0", "1.0.1") });
      await assertUpdatedOnce("1.0.1", "2.0.0");

      declare({ version: "2.0.0", repository: "file://../db" });
      for (const origin of ["local", "edited"]) {
        writeChart(join(helm.directory, "db"), { ...buildDb("2.0.0", origin), "values.yaml": "# A comment\na:   1" });
        await assertUpdatedOnce(origin);
      }
    });
  });
}

test("names and versions never become flags", async (t) => {
  const helm = await useHelm(t, 3);
  const repository = await startChartRepository(t);
  repository.publish(buildVersionedChart("1.0.0"));
  const repositoryOpts = { repo: repository.url };
  await assert.rejects(locateFromInputs({ chart: "--help", repositoryOpts }), /chart "--help" not found/);
  await assert.rejects(
    locateFromInputs({ chart: "web", version: "--untar", repositoryOpts }),
    /version "--untar" not found/,
  );
  assert.equal(helm.commands().length, 2);
});

test("a corrupt cache entry is downloaded again, and concurrent downloads share one archive", async (t) => {
  await useHelm(t, 3);
  const repository = await startChartRepository(t);
  const chart = repository.publish(buildVersionedChart("1.0.0"));
  // Sources that differ do not share their work, like two processes.
  const charts = await Promise.all(
    [{}, { plainHttp: true }, { dependencyUpdate: true }].map((options) => locateFromInputs({ chart, ...options })),
  );
  assert.equal(new Set(charts.map(({ path }) => path)).size, 1);
  assert.deepEqual(
    readdirSync(getCacheDirectory()).filter((name) => !/\.(tgz|pin)$/.test(name)),
    [],
  );

  writeFileSync(charts[0].path, packChart(buildVersionedChart("6.6.6")));
  assert.equal(await getVersion({ chart }), "1.0.0");
});

test("a local chart needs no Helm, and its errors are specific", async (t) => {
  const helm = await useHelm(t, 3);
  const writeLocalChart = (name: string, files) => writeChart(join(helm.directory, name), files);
  process.env.PATH = "";
  assert.equal(await getVersion({ chart: writeLocalChart("web", buildVersionedChart("1.0.0")) }), "1.0.0");
  await assert.rejects(locateFromInputs({ chart: "./nowhere" }), /chart \.\/nowhere: there is no file or directory/);
  await assert.rejects(locateFromInputs({ chart: writeLocalChart("bare", { "values.yaml": "" }) }), /no Chart\.yaml/);
  await assert.rejects(
    locateFromInputs({ chart: writeLocalChart("library", buildChartSpec({}, { type: "library" })) }),
    /library chart/,
  );
  assert.ok(!existsSync(getCacheDirectory()));

  const repository = await startChartRepository(t);
  await assert.rejects(
    locateFromInputs({ chart: repository.publish(buildVersionedChart("1.0.0")) }),
    /helm was not found[\s\S]*helm\.sh/,
  );
});
