import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { killProcess } from "../../sandbox/processes.ts";
import { createHelmCliHistory } from "../../src/resources/release/history.ts";
import { Release } from "../../src/resources/release/release.ts";
import { toPlainProperties } from "../../src/util/properties.ts";
import { assertChanges, type Scenario, scenario, waitUntil } from "../support/index.ts";
import {
  buildHookJobTemplate,
  buildWebChart,
  declareRelease,
  getRevisionStatuses,
  recordHelmCalls,
  writeLocalChart,
} from "../support/releases.ts";

const UPDATED = ["update Release web"];

const waitForReleaseStatus = (t: Scenario, status: string) =>
  waitUntil(`the release to be ${status}`, async () => (await getRevisionStatuses(t)).at(-1) === status);

for (const helm of [3, 4] as const) {
  scenario(`a timed-out install reports the cause, and is upgraded, with Helm ${helm}`, { helm }, async (t) => {
    const stack = t.createStack();
    const chart = writeLocalChart(
      t,
      buildWebChart({ "templates/seed.yaml": buildHookJobTemplate("seed", "post-install") }),
    );
    const program = (image: string, timeout: number) => () =>
      void declareRelease({ chart, skipAwait: false, timeout, values: { image } });
    const failed = await stack.up(program("unpullable", 8), { expectFailure: true });
    assert.match(
      failed.messages,
      /Release \S+\/web is not ready after 8s\. \[NotReady\]\n\s+Deployment \S+\/web is not ready(.|\n)*ImagePullBackOff/,
    );
    assert.equal(stack.getResource("web").outputs.status.status, "failed");

    const repaired = await stack.up(program("app:1", 120));
    assertChanges(repaired, UPDATED);
    assert.match(repaired.messages, /an upgrade does not run them: \[Hook\]\n\s+Job web-seed/);
    assert.deepEqual(await getRevisionStatuses(t), ["superseded", "deployed"]);
  });

  scenario(`the pending status that a killed provider left is cleared, with Helm ${helm}`, { helm }, async (t) => {
    const stack = t.createStack();
    const chart = writeLocalChart(t, buildWebChart());
    const program = (image: string) => () =>
      void declareRelease({ chart, skipAwait: image !== "never-ready", values: { image } });
    for (const status of ["pending-install", "pending-upgrade"]) {
      const running = await stack.start("up", program("never-ready"), { expectFailure: true });
      await waitForReleaseStatus(t, status);
      await running.killProvider();
      await running.result;
      assert.match((await stack.up(program(`app:${status}`))).messages, /a previous run was interrupted/);
      assert.equal((await getRevisionStatuses(t)).at(-1), "deployed");
    }
    assert.equal((await t.kube.get("Deployment", "web")).spec.template.spec.containers[0].image, "app:pending-upgrade");
  });
}

scenario("an upgrade that a ResourceQuota rejects is not recorded as deployed", async (t) => {
  const stack = t.createStack();
  const extra =
    "{{ if .Values.extra }}{ apiVersion: v1, kind: Service, metadata: { name: extra }, spec: { ports: [{ port: 80 }] } }{{ end }}";
  const chart = writeLocalChart(t, buildWebChart({ "templates/extra.yaml": `# A comment first.\n${extra}` }));
  const program =
    (values: object, atomic = false) =>
    () =>
      void declareRelease({ chart, values, atomic });
  await stack.up(program({}));
  const hard = { services: "0" };
  await t.kube.create({ apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "no-services" }, spec: { hard } });
  await t.kube.patchStatus("ResourceQuota", "no-services", { hard, used: hard });

  const rolledBack = await stack.up(program({ extra: true }, true), { expectFailure: true });
  assert.match(rolledBack.messages, /rolled back.*exceeded quota: no-services/);
  await stack.assertNoChangesInPreview(program({}), { refresh: true });
  assertChanges(await stack.preview(program({ extra: true }, true)), UPDATED);

  assert.match(
    (await stack.up(program({ extra: true }), { expectFailure: true })).messages,
    /exceeded quota: no-services/,
  );
  await t.kube.delete("ResourceQuota", "no-services");
  assert.match((await stack.refresh()).messages, /revision 4 is failed/);
  assertChanges(await stack.up(program({ extra: true })), UPDATED);
  await t.kube.get("Service", "extra");
  await stack.assertNoChangesInPreview(program({ extra: true }));
});

scenario("another client's release or pending upgrade is not modified", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  await stack.up(() => void declareRelease({ chart }));
  const duplicate = await t.createStack().up(() => void declareRelease({ chart }), { expectFailure: true });
  assert.match(duplicate.messages, /already exists(.|\n)*import/);

  const otherUpgrade = spawn("helm", ["upgrade", "web", chart, "--set=image=never-ready", "--wait"], {
    env: t.env,
    stdio: "ignore",
  });
  t.after(() => killProcess(otherUpgrade));
  await waitForReleaseStatus(t, "pending-upgrade");
  const rejected = await stack.up(() => void declareRelease({ chart, values: { level: "debug" } }), {
    expectFailure: true,
  });
  assert.match(rejected.messages, /in progress\. Revision 2 is pending-upgrade/);
  assert.deepEqual(
    rejected.writes.filter((write) => write.includes("secrets")),
    [],
  );
  await stack.destroy({ expectFailure: true });
  assert.deepEqual(await getRevisionStatuses(t), ["deployed", "pending-upgrade"]);
});

scenario("a wait reports its progress, and SIGINT leaves no helm process and no pending revision", async (t) => {
  const helmCalls = recordHelmCalls(t);
  const stack = t.createStack({ env: helmCalls.env });
  const chart = writeLocalChart(t, buildWebChart());
  const program = () => void declareRelease({ chart, skipAwait: false, values: { image: "crash" } });
  const running = await stack.start("up", program, { expectFailure: true });
  await running.waitFor(/Waiting for Deployment \S+\/web: /);
  await running.waitFor(/CrashLoopBackOff/);
  running.sendSignal();
  assert.match((await running.result).messages, /cancelled/);
  const pids = helmCalls.take().map((line) => Number.parseInt(line, 10));
  assert.equal(pids.length, 2);
  for (const pid of pids) assert.throws(() => process.kill(pid, 0), /ESRCH/);
  assert.deepEqual(await getRevisionStatuses(t), ["failed"]);
  assert.equal(stack.getResource("web").outputs.status.status, "failed");
});

scenario("a failed hook, a template error, invalid inputs and a blocked uninstall report their causes", async (t) => {
  const stack = t.createStack();
  const finalizedConfigMap = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "blocked", finalizers: ["example.com/hold"] },
  };
  const chart = writeLocalChart(
    t,
    buildWebChart({
      "templates/migrate.yaml": buildHookJobTemplate("migrate", "pre-upgrade", '"exit:3"'),
      "templates/check.yaml": '{{ if .Values.broken }}{{ fail "broken is not supported" }}{{ end }}',
      "templates/blocked.yaml": finalizedConfigMap,
    }),
  );
  const program = (args: object) => () => void declareRelease({ chart, ...args });
  assert.match(
    (await stack.preview(program({ name: "Web_1" }), { expectFailure: true })).messages,
    /is not a valid Helm release name/,
  );
  assert.match(
    (await stack.preview(program({ values: { broken: true } }), { expectFailure: true })).messages,
    /broken is not supported/,
  );

  await stack.up(program({}));
  const hookFailure = await stack.up(program({ values: { level: "debug" } }), { expectFailure: true });
  assert.match(hookFailure.messages, /hook Job \S+\/web-migrate has failed(.|\n)*exit code 3/);

  await stack.up(program({ disableWebhooks: true, skipAwait: false, timeout: 3, values: { replicas: "0" } }));
  assert.match(
    (await stack.destroy({ expectFailure: true })).messages,
    /ConfigMap \S+\/blocked is blocked by the finalizer example.com\/hold/,
  );
});

scenario("a killed install with an auto-generated name is resumed", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  const program = (image: string) => () =>
    void declareRelease({ chart, name: undefined, skipAwait: image !== "never-ready", values: { image } });
  const running = await stack.start("up", program("never-ready"), { expectFailure: true });
  await waitUntil("the Deployment", async () => (await t.kube.list("Deployment")).length > 0);
  await running.killProvider();
  await running.result;
  await stack.up(program("app:1"));
  assert.deepEqual(await getRevisionStatuses(t, stack.getResource("web").outputs.name), ["superseded", "deployed"]);
});

scenario("an install fails if Helm cannot record it as deployed", async (t) => {
  const stack = t.createStack();
  const chart = writeLocalChart(t, buildWebChart());
  let isRejecting = true;
  await t.addWebhook({ resources: ["secrets"] }, ({ metadata }) =>
    assert.ok(!isRejecting || metadata.labels?.status !== "deployed"),
  );
  const program = () => void declareRelease({ chart });
  assert.match((await stack.up(program, { expectFailure: true })).messages, /Revision 1 is still pending-install/);
  isRejecting = false;
  assertChanges(await stack.up(program), UPDATED);
  assert.equal((await getRevisionStatuses(t)).at(-1), "deployed");
});

scenario("release records in a storage driver that only Helm supports are read through the Helm CLI", async (t) => {
  await t.helm("install", "web", writeLocalChart(t, buildWebChart({}, { appVersion: "7" })), "--set=level=warn");
  const session = { settings: { helm: {} }, cluster: { exportKubeconfig: async () => t.buildKubeconfig() } };
  const createHistory = (name: string) =>
    createHelmCliHistory(
      new Release(toPlainProperties({ name, namespace: t.namespace }), session as never, {} as never),
    );
  const path = process.env.PATH;
  process.env.PATH = t.env.PATH;
  t.after(() => Object.assign(process.env, { PATH: path }));

  assert.deepEqual(await createHistory("absent").list(), []);
  assert.deepEqual(await createHistory("web").list(), [{ number: 1, status: "deployed", labels: {} }]);
  assert.equal(await createHistory("web").read(2), undefined);
  const record = await createHistory("web").read(1);
  assert.deepEqual(record?.values, { level: "warn" });
  assert.deepEqual(record?.chartMetadata, { name: "web", version: "1.0.0", appVersion: "7" });
  assert.equal(record?.objects.length, 2);
});
