import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after } from "node:test";
import { findFreePort } from "../../sandbox/ports.ts";
import { PostgresServer } from "../../sandbox/postgres.ts";
import { resolveTool } from "../../sandbox/toolchain.ts";
import { helm3, helm4 } from "../../sandbox/tools.ts";
import { openCluster } from "../../src/kube/cluster.ts";
import { ReleaseRecord } from "../../src/resources/release/records/record.ts";
import { Release } from "../../src/resources/release/release.ts";
import { createClusterDriver } from "../../src/resources/release/storage/cluster-driver.ts";
import { Database } from "../../src/resources/release/storage/database.ts";
import { createMemoryDriver } from "../../src/resources/release/storage/memory-driver.ts";
import { RecordStore } from "../../src/resources/release/storage/record-store.ts";
import { createSqlDriver } from "../../src/resources/release/storage/sql-driver.ts";
import { toPlainProperties } from "../../src/util/properties.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { type Scenario, scenario } from "../support/index.ts";
import { buildWebChart, declareRelease, writeLocalChart } from "../support/releases.ts";

const LOCKED = { code: "ReleaseLocked" };

let postgres: Promise<PostgresServer> | undefined;
after(async () => (await postgres)?.stop());

async function createDatabase(t: Scenario) {
  postgres ??= PostgresServer.start(t.access.serverCertificate);
  const server = await postgres;
  const name = await server.createDatabase();
  const query = (statement: string) => server.query(name, statement);
  return { url: server.buildUrl(name), pairs: server.buildKeyValuePairs(name), query };
}

const openDatabase = (connectionString: string) =>
  new Database({ HELM_DRIVER_SQL_CONNECTION_STRING: connectionString });

const createSecretStore = (t: Scenario, kubeconfig = t.buildKubeconfig()) =>
  new RecordStore(createClusterDriver("secret", openCluster({ kubeconfig }), t.namespace));

const buildRelease = (t: Scenario, name = "web", signal = new AbortController().signal) =>
  new Release(toPlainProperties({ name, namespace: t.namespace }), {} as never, { signal } as never);

const buildRecord = (version: number, status: string, config = {}) =>
  new ReleaseRecord({ version, info: { status }, config });

const DRIVER_FACTORIES = {
  secret: (t: Scenario) => createClusterDriver("secret", openCluster({ kubeconfig: t.buildKubeconfig() }), t.namespace),
  configmap: (t: Scenario) =>
    createClusterDriver("configmap", openCluster({ kubeconfig: t.buildKubeconfig() }), t.namespace),
  memory: createMemoryDriver,
  sql: async (t: Scenario) => createSqlDriver(openDatabase((await createDatabase(t)).url), t.namespace),
};

for (const [driverName, createDriver] of Object.entries(DRIVER_FACTORIES)) {
  scenario(`the ${driverName} driver stores records and labels, and detects concurrent writes`, async (t) => {
    const driver = await createDriver(t);
    const [store, otherStore] = [new RecordStore(driver), new RecordStore(driver)];
    // The key for the longest valid name does not fit Helm's SQL table of labels.
    for (const name of ["web", "w".repeat(53)]) {
      const release = buildRelease(t, name);
      const findStatuses = async (selector: Record<string, string>) =>
        (await store.findLabels(release, selector)).map(
          (labels) => `${labels.name} ${labels.version} ${labels.status}`,
        );
      assert.deepEqual(await findStatuses({ name }), []);
      assert.equal(await store.read(release, 1), undefined);

      await store.create(release, buildRecord(1, "pending-install"), { lock: "mine", team: "shop" });
      await assert.rejects(otherStore.create(release, buildRecord(1, "pending-install"), { lock: "theirs" }), LOCKED);
      assert.deepEqual(await findStatuses({ lock: "mine" }), [`${name} 1 pending-install`]);
      assert.deepEqual(await findStatuses({ lock: "theirs" }), []);

      await store.removeLabel(release, 1, "lock");
      await store.update(release, buildRecord(1, "deployed", { greeting: "héllo" }));
      assert.deepEqual(await findStatuses({ lock: "mine" }), []);
      assert.deepEqual(await findStatuses({ team: "shop", status: "deployed" }), [`${name} 1 deployed`]);
      assert.deepEqual((await otherStore.read(release, 1))?.values, { greeting: "héllo" });

      await otherStore.update(release, buildRecord(1, "superseded"));
      await store.removeLabel(release, 1, "lock");
      await assert.rejects(store.update(release, buildRecord(1, "failed")), LOCKED);
      assert.equal((await store.read(release, 1))?.status, "superseded");
      await store.update(release, buildRecord(1, "failed"));

      await otherStore.delete(release, 1);
      await assert.rejects(store.update(release, buildRecord(1, "deployed")), LOCKED);
      await store.delete(release, 1);
      await store.removeLabel(release, 1, "lock");
      await store.create(release, buildRecord(1, "deployed"), {});
      assert.deepEqual(await findStatuses({ team: "shop" }), []);
    }
  });
}

scenario("each write of a record is one request, despite cancellation, and tolerates a lost response", async (t) => {
  const proxy = await FaultProxy.start(t);
  const store = createSecretStore(t, proxy.buildKubeconfig());
  const release = buildRelease(t, "web", AbortSignal.abort());
  await store.create(release, buildRecord(1, "pending-install"), { lock: "mine" });
  await store.removeLabel(release, 1, "lock");
  await store.update(release, buildRecord(1, "deployed"));
  assert.deepEqual(
    proxy.requests.map(({ method }) => method),
    ["POST", "PATCH", "PUT"],
  );

  const injections = [proxy.inject(/^POST/, "cut-after"), proxy.inject(/^PUT/, "cut-after")];
  await store.create(release, buildRecord(2, "pending-upgrade"), {});
  await store.update(release, buildRecord(2, "deployed"));
  assert.deepEqual(
    injections.map(({ hits }) => hits.length),
    [1, 1],
  );

  // A change of metadata alone is not a conflict.
  await t.kube.patch("Secret", "sh.helm.release.v1.web.v2", { metadata: { annotations: { backup: "done" } } });
  await store.update(release, buildRecord(2, "superseded"));
  const { type, metadata } = await t.kube.get("Secret", "sh.helm.release.v1.web.v2");
  const { createdAt, modifiedAt, ...labels } = metadata.labels;
  assert.deepEqual([type, metadata.annotations], ["helm.sh/release.v1", { backup: "done" }]);
  assert.deepEqual(labels, { name: "web", owner: "helm", status: "superseded", version: "2" });
  assert.match(`${createdAt} ${modifiedAt}`, /^\d{10} \d{10}$/);
});

scenario("records need only Helm's RBAC verbs, and one over the size limit is rejected", async (t) => {
  const rules = [{ apiGroups: [""], resources: ["secrets"], verbs: ["get", "list", "create", "update", "delete"] }];
  const store = createSecretStore(t, await t.createRestrictedKubeconfig({ rules }));
  const release = buildRelease(t);
  const buildLargeRecord = (byteCount: number) =>
    buildRecord(1, "deployed", { blob: randomBytes(byteCount).toBase64() });
  await store.create(release, buildRecord(1, "pending-install"), { lock: "mine" });
  await store.removeLabel(release, 1, "lock");
  assert.deepEqual(await store.findLabels(release, { lock: "mine" }), []);
  await store.update(release, buildLargeRecord(770_000));
  const expected = { code: "LimitExceeded", message: /revision 1 is \d+ bytes compressed(.|\n)*\.helmignore/ };
  await assert.rejects(store.update(release, buildLargeRecord(790_000)), expected);
});

scenario("the SQL schema equals that of Helm 3 and 4, and is created by a write but not by a read", async (t) => {
  const dumpSchema = ({ query }: Awaited<ReturnType<typeof createDatabase>>) =>
    Promise.all(
      [
        "SELECT table_name, column_name, ordinal_position, data_type, character_maximum_length, is_nullable, column_default FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1, 3",
        "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1",
        "SELECT relname, relacl, relrowsecurity FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1",
        "SELECT id FROM gorp_migrations ORDER BY 1",
      ].map(query),
    );
  const database = await createDatabase(t);
  assert.equal(await createSqlDriver(openDatabase(database.url), t.namespace).get("absent"), undefined);
  assert.deepEqual(await database.query("SELECT * FROM pg_tables WHERE schemaname = 'public'"), []);
  await Promise.all([1, 2, 3].map(() => openDatabase(database.url).migrate()));
  const schema = await dumpSchema(database);

  for (const helm of [helm3, helm4]) {
    const helmDatabase = await createDatabase(t);
    Object.assign(t.env, { HELM_DRIVER: "sql", HELM_DRIVER_SQL_CONNECTION_STRING: helmDatabase.url });
    await t.run(await resolveTool(helm), "list");
    assert.deepEqual(schema, await dumpSchema(helmDatabase));
  }

  // This is the schema from before Helm had custom labels.
  await database.query("DROP TABLE custom_labels_v1; DELETE FROM gorp_migrations WHERE id = 'custom_labels'");
  assert.equal(await openDatabase(database.url).hasTables(), true);
  assert.deepEqual(await dumpSchema(database), schema);
});

scenario("SQL connections follow sslmode, and their errors do not quote the connection string", async (t) => {
  const { url, pairs } = await createDatabase(t);
  const ca = t.writeFile("ca.crt", t.access.ca);
  const usesTls = async (connectionString: string) =>
    (await openDatabase(connectionString).query("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))[0]?.ssl;
  assert.equal(await usesTls(url), true);
  assert.equal(await usesTls(`${pairs} sslmode=disable`), false);
  assert.equal(await usesTls(`${pairs} sslmode=verify-full sslrootcert=${ca}`), true);
  const otherHost = `${pairs} host=hunter2.invalid hostaddr=127.0.0.1 sslrootcert=${ca}`;
  assert.equal(await usesTls(`${otherHost} sslmode=verify-ca`), true);
  assert.deepEqual(await openDatabase(`${url}?search_path=a,%20b`).query("SHOW search_path"), [
    { search_path: "a, b" },
  ]);

  const failures = {
    [`${pairs} password=hunter2`]: /password authentication failed/,
    [`${pairs} dbname=hunter2`]: /the database does not exist/,
    [`${pairs} hunter2=x`]: /does not recognize one of the parameters/,
    [`${pairs} port=${await findFreePort()}`]: /ECONNREFUSED/,
    [`${pairs} sslmode=verify-ca`]: /UNABLE_TO_VERIFY/,
    [`${otherHost} sslmode=verify-full`]: /ALTNAME_INVALID/,
  };
  for (const [connectionString, expected] of Object.entries(failures)) {
    await assert.rejects(usesTls(connectionString), (error: Error) => {
      assert.match(error.message, expected);
      assert.doesNotMatch(error.message, /hunter2|s3cret/);
      return true;
    });
  }
});

scenario("an idle SQL connection does not keep the process alive", async (t) => {
  Object.assign(t.env, { HELM_DRIVER_SQL_CONNECTION_STRING: (await createDatabase(t)).url });
  const script = `import { Database } from "${import.meta.resolve("../../src/resources/release/storage/database.ts")}";
    await new Database(process.env).hasTables();
    setTimeout(() => process.exit(1), 3000).unref();
    console.log("connected");`;
  assert.equal(await t.run("node", t.writeFile("query.mjs", script)), "connected\n");
});

for (const driver of ["sql", "configmap"]) {
  scenario(`Helm 3, Helm 4 and the provider continue each other's revisions in the ${driver} driver`, async (t) => {
    const env = driver === "sql" ? { HELM_DRIVER_SQL_CONNECTION_STRING: (await createDatabase(t)).pairs } : {};
    const stack = t.createStack({ config: { "kubernetes:helmReleaseSettings": { driver } }, env });
    Object.assign(t.env, env, { HELM_DRIVER: driver });
    const chart = writeLocalChart(t, buildWebChart());
    const program = (level: string) => () => void declareRelease({ chart, values: { level } });
    const getLevel = async () => (await t.kube.get("ConfigMap", "web-settings")).data.level;

    await stack.up(program("first"));
    await t.helm("upgrade", "web", chart, "--set=level=second");
    await t.run(await resolveTool(helm4), "rollback", "web", "1");
    assert.equal(await getLevel(), "first");
    await stack.up(program("fourth"));
    assert.equal(await getLevel(), "fourth");
    const history = JSON.parse(await t.run(await resolveTool(helm4), "history", "web", "--output=json"));
    assert.deepEqual(
      history.map(({ status }) => status),
      ["superseded", "superseded", "superseded", "deployed"],
    );
    assert.deepEqual(JSON.parse(await t.helm("get", "values", "web", "--output=json")), { level: "fourth" });
    assert.deepEqual(await t.kube.list("Secret", "owner=helm"), []);

    await stack.destroy();
    assert.equal(await t.kube.find("ConfigMap", "web-settings"), undefined);
    assert.deepEqual(JSON.parse(await t.helm("list", "--all", "--output=json")), []);
  });
}

scenario(
  "HELM_DRIVER selects no driver, but a release in the driver that it names is not installed again",
  async (t) => {
    const chart = writeLocalChart(t, buildWebChart());
    Object.assign(t.env, { HELM_DRIVER: "configmap" });
    const stack = t.createStack();
    await t.helm("install", "web", chart);

    await stack.up(() => void declareRelease({ chart }, {}, "other"));
    assert.equal((await t.kube.list("Secret", "owner=helm,name=other")).length, 1);
    const program = () => void ["other", "web"].map((name) => declareRelease({ chart, takeOwnership: true }, {}, name));
    const { messages } = await stack.up(program, { expectFailure: true });
    assert.match(messages, /web: its records are in the storage driver configmap(.|\n)*helmReleaseSettings\.driver/);
    assert.deepEqual(await t.kube.list("Secret", "owner=helm,name=web"), []);
  },
);

scenario("the memory driver stores no record outside the process, and an unknown driver is rejected", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  const program = () => void declareRelease({ chart });
  const rejected = await stack.up(program, { env: { PULUMI_K8S_HELM_DRIVER: "etcd" }, expectFailure: true });
  assert.match(rejected.messages, /"etcd" is not a Helm storage driver(.|\n)*secret, configmap, memory, sql/);

  const { messages } = await stack.up(program, { env: { PULUMI_K8S_HELM_DRIVER: "memory" } });
  assert.match(messages, /the storage driver memory discards its record/);
  assert.equal((await t.kube.get("ConfigMap", "web-settings")).data.level, "info");
  assert.deepEqual([await t.kube.list("Secret", "owner=helm"), await t.kube.list("ConfigMap", "owner=helm")], [[], []]);

  const env = { PULUMI_K8S_HELM_DRIVER: "memory" };
  assert.match((await stack.destroy({ env, expectFailure: true })).messages, /its record is lost/);
  await stack.refresh({ env });
  assert.equal(stack.getResource("web"), undefined);
  await t.kube.get("ConfigMap", "web-settings");
});
