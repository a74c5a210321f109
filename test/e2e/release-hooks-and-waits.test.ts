import assert from "node:assert/strict";
import { openCluster } from "../../src/kube/cluster.ts";
import { runReleaseHooks } from "../../src/resources/release/hooks.ts";
import { recreatePods, waitForRelease } from "../../src/resources/release/readiness.ts";
import { Release } from "../../src/resources/release/release.ts";
import { toPlainProperties } from "../../src/util/properties.ts";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { type Scenario, scenario, waitUntil } from "../support/index.ts";
import { declareRelease, getRevisionStatuses, writeLocalChart } from "../support/releases.ts";
import {
  buildDeployment,
  buildIngress,
  buildJob,
  buildManifest,
  buildService,
  DirectWaiter,
  withAnnotations,
} from "../support/waiting.ts";

/** Returns a Release that runs hooks and waits without an engine. */
function createRelease(t: Scenario, inputs = {}) {
  const direct = new DirectWaiter(t);
  const cluster = openCluster({ kubeconfig: t.buildKubeconfig() });
  const session = {
    cluster,
    getWaiter: async () => direct.waiter,
    isNamespaced: async (kind) => (await cluster.findResource(kind))?.namespaced,
    registerPendingCrd() {},
  };
  const properties = toPlainProperties({ name: "web", namespace: t.namespace, ...inputs });
  const release = new Release(properties, session as never, direct.call);
  const runs: string[] = [];
  const runHooks = (hooks) =>
    runReleaseHooks(release, "pre-install", hooks, (hook, { phase }) => runs.push(`${hook.kind} ${phase}`));
  return { release, direct, runs, runHooks };
}

const toHook = (object, policy = "before-hook-creation", weight = 0) =>
  withAnnotations(object, {
    "helm.sh/hook": "pre-install",
    "helm.sh/hook-delete-policy": policy,
    "helm.sh/hook-weight": `${weight}`,
  });
const listNames = async (t: Scenario, kind: string) => (await t.kube.list(kind)).map(({ metadata }) => metadata.name);

scenario("a Release runs the hooks of each event, and waits neither for an Ingress nor for endpoints", async (t) => {
  const stack = t.createStack();
  const events = ["install", "upgrade", "rollback", "delete"].flatMap((name) => [`pre-${name}`, `post-${name}`]);
  const hookFiles = events.map((event) => [
    `templates/${event}.yaml`,
    buildConfigMapTemplate(event, {}, { "helm.sh/hook": event }),
  ]);
  const chart = writeLocalChart(
    t,
    buildChartSpec({
      ...Object.fromEntries(hookFiles),
      "templates/service.yaml": buildService("web"),
      "templates/ingress.yaml": withAnnotations(buildIngress("web", "web"), {
        "sandbox.evenkeel.test/address": "never",
      }),
      "templates/deployment.yaml": `{{ if .Values.broken }}\n${JSON.stringify(
        buildDeployment("broken", "unpullable", { progressDeadlineSeconds: 3 }),
      )}\n{{ end }}`,
    }),
  );
  const program = (broken: boolean) => () =>
    void declareRelease({ chart, atomic: true, timeout: 120, values: { broken } });
  const getEvents = ({ writes }) => writes.flatMap((write) => /^create configmaps\/web-(.*)/.exec(write)?.[1] ?? []);

  assert.deepEqual(getEvents(await stack.up(program(false))), ["pre-install", "post-install"]);
  const rolledBack = await stack.up(program(true), { expectFailure: true });
  assert.match(rolledBack.messages, /Deployment \S+\/broken has failed: ProgressDeadlineExceeded(.|\n)*unpullable/);
  assert.doesNotMatch(rolledBack.messages, /after 2m|It remains in the state/);
  assert.deepEqual(getEvents(rolledBack), ["pre-upgrade", "pre-rollback", "post-rollback"]);
  assert.equal((await getRevisionStatuses(t)).at(-1), "deployed");
  assert.deepEqual(getEvents(await stack.destroy()), ["pre-delete", "post-delete"]);
});

scenario("a Release's hooks are created as rendered, in order, and deleted by their policies", async (t) => {
  const { runs, runHooks } = createRelease(t);
  const { spec } = buildJob("job").spec.template;
  const pod = buildManifest("Pod", undefined, { metadata: { generateName: "seed-" }, spec });
  const items = [buildManifest("ConfigMap", "first"), buildManifest("ConfigMap", "second")];
  const hooks = [
    toHook(withAnnotations(buildJob("migrate", "exit:3"), { "pulumi.com/skipAwait": "true" }), "hook-failed", 1),
    toHook(buildManifest("ServiceAccount", "migrate"), "hook-succeeded", 1),
    toHook(buildManifest("Secret", "unreached"), "hook-failed", 2),
    toHook({ apiVersion: "v1", kind: "List", metadata: {}, items }, "hook-succeeded", -2),
    toHook(pod, "hook-failed", -1),
  ];
  const getRequests = t.recordRequests();
  await assert.rejects(runHooks(hooks), {
    code: "HookFailed",
    message: /hook Job \S+\/migrate failed(.|\n)*exit code 3/,
  });
  assert.deepEqual(runs, ["List Succeeded", "Pod Succeeded", "ServiceAccount Succeeded", "Job Failed"]);
  const configMapVerbs = (await getRequests())
    .filter(({ resource }) => resource === "configmaps")
    .map(({ verb }) => verb);
  assert.deepEqual(configMapVerbs, ["create", "create", "delete", "delete"]);
  assert.deepEqual([await listNames(t, "Job"), await listNames(t, "Secret")], [[], []]);
  assert.equal(await t.kube.find("ServiceAccount", "migrate"), undefined);
  const seed = (await t.kube.list("Pod")).find(({ metadata }) => metadata.generateName === "seed-");
  assert.deepEqual([seed.status.phase, seed.metadata.annotations], ["Succeeded", hooks[4].metadata.annotations]);
});

scenario(
  "a hook from an interrupted run blocks only other releases, and keeps data that no policy deletes",
  async (t) => {
    const hooks = [
      toHook(buildManifest("ConfigMap", "temporary"), "hook-succeeded"),
      toHook(buildManifest("Secret", "password"), "hook-failed"),
      toHook(buildJob("migrate", "slow:600"), "hook-failed", 1),
    ];
    const interrupted = createRelease(t);
    const run = interrupted.runHooks(hooks);
    const job = await waitUntil("the hook Job", () => t.kube.find("Job", "migrate"));
    interrupted.direct.cancel();
    await assert.rejects(run, { name: "AbortError" });
    const secret = await t.kube.get("Secret", "password");

    await assert.rejects(createRelease(t, { name: "other" }).runHooks(hooks), /"password" already exists/);
    const { direct, runHooks } = createRelease(t);
    await runHooks(hooks.with(2, toHook(buildJob("migrate"), "hook-failed", 1)));
    assert.notEqual((await t.kube.get("Job", "migrate")).metadata.uid, job.metadata.uid);
    assert.deepEqual(await t.kube.get("Secret", "password"), secret);
    assert.match(direct.warnings.join(), /Secret \S+\/password exists from an earlier run/);
    assert.equal(await t.kube.find("ConfigMap", "temporary"), undefined);
  },
);

scenario(
  "a hook has the Release's timeout, may be deleted while it runs, and may define a later hook's kind",
  async (t) => {
    const slowJob = toHook(buildJob("slow", "slow:600"));
    await assert.rejects(createRelease(t, { timeout: 0.2 }).runHooks([slowJob]), /slow is not ready after/);
    const { uid } = (await t.kube.get("Job", "slow")).metadata;

    const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
    const crd = {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `widgets.${t.group}` },
      spec: { group: t.group, scope: "Namespaced", names: { kind: "Widget", plural: "widgets" }, versions },
    };
    const widget = { apiVersion: `${t.group}/v1`, kind: "Widget", metadata: { name: "default" } };
    const hooks = [toHook(crd, "before-hook-creation,hook-succeeded", -2), toHook(widget, undefined, -1)];
    const { direct, runHooks } = createRelease(t);
    const run = runHooks([...hooks, slowJob]);
    await waitUntil("the new Job", async () => ((await t.kube.find("Job", "slow"))?.metadata.uid ?? uid) !== uid);
    await t.kube.delete("Job", "slow");
    await run;
    assert.match(direct.warnings.join(), /slow was deleted before it completed/);
    const crdUid = (await t.kube.get("CustomResourceDefinition", crd.metadata.name)).metadata.uid;
    await runHooks(hooks);
    assert.equal((await t.kube.get("CustomResourceDefinition", crd.metadata.name)).metadata.uid, crdUid);
  },
);

scenario("with waitForJobs, a failed Job ends the other waits", async (t) => {
  const job = await t.kube.apply(buildJob("seed", "exit:3"));
  const deployment = await t.kube.apply(buildDeployment("web", "never-ready"));
  await waitForRelease(createRelease(t).release, [job]);
  await waitForRelease(createRelease(t, { waitForJobs: true, atomic: true, skipAwait: true }).release, [job]);
  const { release } = createRelease(t, { waitForJobs: true });
  const error = await waitForRelease(release, [deployment, job]).catch((rejection) => rejection);
  assert.equal(error.code, "NotReady");
  assert.match(error.message, /^Release \S+\/web is not ready\.\n\s+Job \S+\/seed has failed(.|\n)*exit code 3/);
  assert.doesNotMatch(error.message, /Deployment|replaceUnready|in the state/);
});

scenario("the waits of a Release share one status line, one timeout and one cancellation", async (t) => {
  const objects = await Promise.all(["a", "b"].map((name) => t.kube.apply(buildDeployment(name, "never-ready"))));
  const { release, direct } = createRelease(t);
  const wait = waitForRelease(release, objects);
  await direct.waitForStatus(/^Waiting for Deployment \S+\/a \(and 1 more\): /);
  direct.cancel();
  await assert.rejects(wait, { code: "Cancelled", message: /^Release \S+ was not ready when .* cancelled/ });
  assert.equal(direct.statuses.at(-1), "");
  await assert.rejects(
    waitForRelease(createRelease(t, { timeout: 0.1 }).release, objects),
    /^\w+: Release \S+ is not ready after 0s\.\n\s+Deployment \S+\/a is not ready(.|\n)*Deployment \S+\/b is not ready/,
  );
});

scenario("recreatePods deletes the Pods that a workload selects, and no others", async (t) => {
  const { release, direct } = createRelease(t);
  const [web] = await Promise.all(["web", "other"].map((name) => direct.applyAndWait(buildDeployment(name))));
  const [pod] = await t.kube.list("Pod", "app=web");
  const selectorless = await t.kube.apply(buildService("external", { selector: undefined }));
  const getRequests = t.recordRequests();
  await recreatePods(release, [web, selectorless]);
  const deletions = (await getRequests()).filter(({ verb }) => verb === "delete").map(({ name }) => name);
  assert.deepEqual(deletions, [pod.metadata.name]);
});
