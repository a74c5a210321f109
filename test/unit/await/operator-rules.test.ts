import assert from "node:assert/strict";
import { test } from "node:test";
import { computeHealth, selectOperatorRule, selectRule } from "../../../src/await/rules/select.ts";

/** Returns a status with one condition for each `Type=Status` or `Type=Status:Reason` in `entries`. */
function buildStatus(...entries) {
  const conditions = entries.map((entry) => entry.split(/[=:]/));
  return { conditions: conditions.map(([type, status, reason]) => ({ type, status, reason })) };
}

function withGeneration(observedGeneration, status) {
  return { ...status, conditions: status.conditions.map((condition) => ({ ...condition, observedGeneration })) };
}

function buildObject(groupKind, { metadata, ...body }) {
  const [, kind, group] = /^(\w+)\.(.*)$/.exec(groupKind);
  return { apiVersion: `${group}/v1`, kind, metadata: { name: "a", generation: 2, ...metadata }, spec: {}, ...body };
}

async function formatHealth(live) {
  const { state, reason, warning } = await computeHealth(live);
  return [state, reason ?? warning].filter(Boolean).join(": ");
}

const READY = buildStatus("Ready=True");
const STALE = "waiting: its controller has not observed the latest generation";
const ACCEPTED = buildStatus("Accepted=True");
const PROGRAMMED = buildStatus("Accepted=True", "Programmed=True");
const ONE_PARENT = { parentRefs: [{ name: "edge" }] };
const HEALTHY_PHASE = "Cluster in healthy state";

const CASES = {
  "Certificate.cert-manager.io": [
    [{}, "waiting: it has no status"],
    [{ status: buildStatus("Issuing=True") }, "waiting: it has no condition Ready"],
    [{ status: buildStatus("Ready=False:Expired") }, "waiting: its condition Ready is False (Expired)"],
    [{ status: withGeneration(1, READY) }, STALE],
    [{ status: buildStatus("Ready=True", "Issuing=True:Renewing") }, "ready"],
  ],
  "CertificateRequest.cert-manager.io": [
    [{ status: buildStatus("Denied=True:Policy") }, "failed: its condition Denied is True (Policy)"],
    [{ status: buildStatus("Ready=False:Failed") }, "failed: its condition Ready is False (Failed)"],
    [{ status: buildStatus("Ready=False:Pending") }, "waiting: its condition Ready is False (Pending)"],
  ],
  "Order.acme.cert-manager.io": [
    [{ status: {} }, "waiting: its state is not set"],
    [{ status: { state: "errored", reason: "Limit {.a} (429)." } }, "failed: its state is errored (Limit {.a} (429))"],
    [{ status: { state: "valid" } }, "ready"],
  ],
  "ExternalSecret.external-secrets.io": [
    [{ status: { ...READY, syncedResourceVersion: "1-ab" } }, STALE],
    [{ status: { ...READY, syncedResourceVersion: "2-ab" } }, "ready"],
    [{ spec: { refreshInterval: "0s" }, status: { ...READY, syncedResourceVersion: "1-ab" } }, "ready"],
    [{ spec: { refreshPolicy: "CreatedOnce" }, status: { ...READY, syncedResourceVersion: "1-ab" } }, "ready"],
    [
      { status: { ...buildStatus("Ready=False:SecretSyncedError"), syncedResourceVersion: "1-ab" } },
      "waiting: its condition Ready is False (SecretSyncedError)",
    ],
  ],
  "Cluster.postgresql.cnpg.io": [
    [{ status: { phase: "Failing over" } }, "waiting: its phase is Failing over"],
    [{ spec: { instances: 3 }, status: { phase: HEALTHY_PHASE } }, "waiting: fewer than 3 instances are ready"],
    [{ spec: { instances: 3 }, status: { phase: HEALTHY_PHASE, readyInstances: 3 } }, "ready"],
    [
      { spec: { instances: 1 }, status: { ...withGeneration(1, READY), phase: HEALTHY_PHASE, readyInstances: 1 } },
      STALE,
    ],
    [{ metadata: { annotations: { "cnpg.io/hibernation": "on" } } }, "ready: is not awaited: it is hibernated"],
  ],
  "Database.postgresql.cnpg.io": [
    [{ status: { applied: false, message: "no role" } }, "waiting: it is not applied (no role)"],
    [{ status: { applied: true, observedGeneration: 1 } }, STALE],
  ],
  "Gateway.gateway.networking.k8s.io": [
    [{ status: ACCEPTED }, "waiting: it has no condition Programmed"],
    [
      { status: { ...PROGRAMMED, listeners: [{ name: "https", ...buildStatus("Conflicted=True") }] } },
      "waiting: for listener https, its condition Conflicted is True",
    ],
    [{ spec: { listeners: [{}] }, status: { ...PROGRAMMED, listeners: [PROGRAMMED] } }, "ready"],
  ],
  "HTTPRoute.gateway.networking.k8s.io": [
    [{}, "ready"],
    [
      { spec: ONE_PARENT, status: { parents: [withGeneration(1, ACCEPTED)] } },
      "waiting: 0 of 1 parentRefs have a status for this generation",
    ],
    [{ spec: ONE_PARENT, status: { parents: [withGeneration(1, ACCEPTED), withGeneration(2, ACCEPTED)] } }, "ready"],
  ],
  "BackendTLSPolicy.gateway.networking.k8s.io": [[{}, "ready: is not awaited: no Gateway uses it yet"]],
  "HelmRelease.helm.toolkit.fluxcd.io": [
    [{ status: { observedGeneration: -1 } }, STALE],
    [{ status: buildStatus("Ready=True", "Reconciling=True") }, "waiting: its condition Reconciling is True"],
    [
      { status: buildStatus("Stalled=True:RetriesExceeded") },
      "failed: its condition Stalled is True (RetriesExceeded)",
    ],
    [{ status: { ...buildStatus("Stalled=True"), observedGeneration: 1 } }, STALE],
    [{ spec: { suspend: true }, status: { observedGeneration: 1 } }, "ready: is not awaited: it is suspended"],
  ],
  "HelmRepository.source.toolkit.fluxcd.io": [[{ spec: { type: "oci" }, status: { observedGeneration: -1 } }, "ready"]],
  "Rollout.argoproj.io": [
    [{ status: { phase: "Healthy", observedGeneration: "1" } }, STALE],
    [{ status: { phase: "Healthy", observedGeneration: "2" } }, "ready"],
    [{ status: { phase: "Paused", message: "CanaryPauseStep" } }, "waiting: it is paused (CanaryPauseStep)"],
    [{ status: { phase: "Degraded", abort: true } }, "failed: its update was aborted"],
  ],
  "Provider.pkg.crossplane.io": [[{ status: buildStatus("Installed=True") }, "waiting: it has no condition Healthy"]],
  "Bucket.s3.aws.upbound.io": [
    [{ spec: { forProvider: {} } }, "waiting: it has no status"],
    [
      { spec: { forProvider: {} }, status: buildStatus("Ready=True", "Synced=False") },
      "waiting: its condition Synced is False",
    ],
  ],
  "ProviderConfig.aws.upbound.io": [[{}, "ready"]],
  "Network.platform.example.com": [[{ spec: { crossplane: {} } }, "waiting: it has no status"]],
  "Prometheus.monitoring.coreos.com": [
    [{ status: buildStatus("Reconciled=True", "Available=Degraded") }, "waiting: its condition Available is Degraded"],
  ],
  "ServiceMonitor.monitoring.coreos.com": [[{}, "ready"]],
  "ScaledObject.keda.sh": [
    [{ status: buildStatus("Ready=True", "Active=False", "Fallback=Unknown") }, "ready"],
    [{ status: buildStatus("Ready=False", "Paused=True") }, "waiting: its condition Ready is False"],
  ],
  "Widget.example.com": [
    [{ status: { observedGeneration: 0 } }, STALE],
    [{ status: { ...withGeneration(0, READY), observedGeneration: 0 } }, "ready"],
  ],
};

for (const [groupKind, cases] of Object.entries(CASES)) {
  test(`the health of a ${groupKind} follows its status`, async () => {
    for (const [body, expected] of cases) {
      assert.equal(await formatHealth(buildObject(groupKind, body)), expected, JSON.stringify(body));
    }
  });
}

test("an operator's resource is not awaited by default", async () => {
  const certificate = buildObject("Certificate.cert-manager.io", {});
  assert.equal(await selectRule(certificate, certificate), undefined);
  assert.equal(await selectOperatorRule(certificate), undefined);
});

test("in a Release, only known operators' resources are awaited, and their annotations apply", async (t) => {
  process.env.PULUMI_K8S_AWAIT_ALL = "true";
  t.after(() => delete process.env.PULUMI_K8S_AWAIT_ALL);
  const getState = async (groupKind, annotations) => {
    const live = buildObject(groupKind, { metadata: { annotations } });
    return (await selectOperatorRule(live))?.(live, {}).state;
  };
  assert.equal(await getState("Widget.example.com"), undefined);
  assert.equal(await getState("Issuer.cert-manager.io"), "waiting");
  assert.equal(await getState("Issuer.cert-manager.io", { "pulumi.com/skipAwait": "true" }), undefined);
  assert.equal(await getState("Issuer.cert-manager.io", { "pulumi.com/waitFor": "jsonpath={.spec}" }), "ready");
});

test("waitFor ignores an observedGeneration that the operator leaves at 0", async () => {
  const formatWaitFor = (expression, status) =>
    formatHealth(
      buildObject("Widget.example.com", { metadata: { annotations: { "pulumi.com/waitFor": expression } }, status }),
    );
  const phaseExpression = "jsonpath={.status.phase}=Running";
  assert.equal(await formatWaitFor(phaseExpression, { phase: "Running", observedGeneration: 0 }), "ready");
  assert.equal(await formatWaitFor(phaseExpression, { phase: "Running", observedGeneration: 1 }), STALE);
  assert.equal(await formatWaitFor("condition=Ready", withGeneration(0, READY)), "ready");
  assert.equal(await formatWaitFor("condition=Ready", { ...withGeneration(0, READY), observedGeneration: 1 }), STALE);
});
