// Each kill point is a Release in its own namespace. A proxy suspends each Release at a different write, so that one
// SIGKILL interrupts an operation at all of its writes.

import assert from "node:assert/strict";
import { buildChartSpec, buildConfigMapTemplate } from "../support/chart-files.ts";
import { FaultProxy } from "../support/fault-proxy.ts";
import { scenario } from "../support/index.ts";
import { killAtWrites } from "../support/kill-points.ts";
import { createNamespace, listReleaseNames } from "../support/release-objects.ts";
import { declareRelease, getRevisionStatuses, writeLocalChart } from "../support/releases.ts";

const HOOK_ANNOTATIONS = {
  "helm.sh/hook": "pre-install,pre-upgrade,pre-delete",
  "helm.sh/hook-delete-policy": "hook-succeeded",
};
const CHART = buildChartSpec({
  "templates/hook.yaml": buildConfigMapTemplate("hook", { step: ".Values.step" }, HOOK_ANNOTATIONS),
  "templates/step.yaml": buildConfigMapTemplate("{{ .Values.step }}", { step: ".Values.step" }),
  "templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: { name: {{ .Release.Name }}-credentials, labels: { step: {{ .Values.step }} } }
data: { password: {{ randAlphaNum 24 | b64enc | quote }} }
`,
});
const PARALLEL = { args: ["--parallel=64"] };

const findPassword = async (kube) => (await kube.list("Secret", "step"))[0]?.data.password;

async function listObjectNames(kube) {
  const objects = [...(await kube.list("ConfigMap")), ...(await kube.list("Secret", "owner!=helm"))];
  return objects.map(({ metadata }) => metadata.name).filter((name) => name !== "kube-root-ca.crt");
}

scenario("the next run recovers from a provider killed at any write of an install, upgrade or uninstall", async (t) => {
  const chart = writeLocalChart(t, CHART);
  const referenceStack = t.createStack();
  const writeCounts = [
    await referenceStack.up(() => void declareRelease({ chart, values: { step: "first" } })),
    await referenceStack.up(() => void declareRelease({ chart, values: { step: "second" } })),
    await referenceStack.destroy(),
  ].map(({ writes }) => writes.length);

  const releases = await Array.fromAsync({ length: 2 * Math.max(...writeCounts) }, async (_, index) => ({
    kube: await createNamespace(t, `kill-${index}`),
    writeIndex: index >> 1,
    // The auto-named releases also get another manifest in the run that follows the killed upgrade.
    isAutoNamed: index % 2 === 1,
  }));
  const createProgram = (getStep) => () => {
    for (const release of releases) {
      const { kube, isAutoNamed } = release;
      const args = { chart, namespace: kube.namespace, name: isAutoNamed ? undefined : "web" };
      declareRelease({ ...args, values: { step: getStep(release) } }, {}, kube.namespace);
    }
  };
  const proxy = await FaultProxy.start(t);
  const stack = t.createStack({ env: proxy.buildEnv() });
  const kill = (operation, program, totalWriteCount) => {
    const killPoints = releases.map(({ kube, writeIndex }) => ({
      kube,
      writeCount: (writeIndex % totalWriteCount) + 1,
    }));
    return killAtWrites(stack, proxy, operation, program, killPoints);
  };
  const listPasswords = () => Promise.all(releases.map(({ kube }) => findPassword(kube)));
  const recover = async (getStep, expectedPasswords) => {
    await stack.up(createProgram(getStep), PARALLEL);
    for (const [index, release] of releases.entries()) {
      const { kube } = release;
      const { name } = stack.getResource(kube.namespace).outputs;
      const statuses = await getRevisionStatuses(t, name, kube.namespace);
      assert.deepEqual(await listReleaseNames(kube), [name], kube.namespace);
      assert.deepEqual(statuses.slice(statuses.indexOf("deployed")), ["deployed"], `${kube.namespace}: ${statuses}`);
      assert.deepEqual(await listObjectNames(kube), [`${name}-${getStep(release)}`, `${name}-credentials`]);
      if (expectedPasswords[index]) assert.equal(await findPassword(kube), expectedPasswords[index], kube.namespace);
    }
  };

  await kill(
    "up",
    createProgram(() => "first"),
    writeCounts[0],
  );
  await recover(() => "first", await listPasswords());

  const passwords = await listPasswords();
  await kill(
    "up",
    createProgram(() => "second"),
    writeCounts[1],
  );
  await recover(({ isAutoNamed }) => (isAutoNamed ? "third" : "second"), passwords);

  // The uninstall deletes one record for each revision, and these releases have more revisions than the reference.
  await kill("destroy", undefined, writeCounts[2]);
  await stack.destroy(PARALLEL);
  for (const { kube } of releases)
    assert.deepEqual([...(await listReleaseNames(kube)), ...(await listObjectNames(kube))], [], kube.namespace);
});
