import { openCluster } from "../../src/kube/cluster.ts";
import { DeploymentState } from "../../src/provider/deployment-state.ts";
import { loadChart, withDefaults } from "../../src/resources/release/inputs.ts";
import { renderNotesAndTests } from "../../src/resources/release/notes.ts";
import { ReleaseRecord } from "../../src/resources/release/records/record.ts";
import {
  buildRecord,
  getDeployedDescription,
  withNotesAndTests,
} from "../../src/resources/release/records/record-builder.ts";
import { Release } from "../../src/resources/release/release.ts";
import { getRevisionCapabilities, renderRevision } from "../../src/resources/release/render.ts";
import type { Scenario } from "./scenario.ts";

/** Renders the revision after `baseline` of the release `web` in this process, and returns its deployed record. */
export async function renderRecord(t: Scenario, inputs, baseline?: ReleaseRecord): Promise<ReleaseRecord> {
  const session = {
    cluster: openCluster({ kubeconfig: t.buildKubeconfig() }),
    settings: { helm: {} },
    deployment: new DeploymentState(),
    isNamespaced: async () => true,
    getLiveObject: async () => undefined,
  };
  const report = { status() {}, info() {}, warn() {}, warnOnce() {}, infoOnce() {}, debug() {} };
  const call = { urn: "urn", report, signal: new AbortController().signal };
  const data = withDefaults({ name: "web", namespace: t.namespace, ...inputs });
  const release = new Release({ data, secrets: [] }, session, call);
  const operation = baseline ? "upgrade" : "install";
  const chart = await loadChart(data, session, call);
  const pending = { release, chart, revision: (baseline?.revision ?? 0) + 1, operation, baseline };
  const capabilities = await getRevisionCapabilities(pending);
  const [{ objects }, notesAndTests] = await Promise.all([
    renderRevision(pending, { capabilities, session, preview: false }),
    renderNotesAndTests(pending, capabilities),
  ]);
  const record = withNotesAndTests(buildRecord(pending, objects), notesAndTests);
  return record.withStatus("deployed", getDeployedDescription(release, operation));
}

export async function readHelmRecord(t: Scenario, revision: number): Promise<ReleaseRecord> {
  const { data } = await t.kube.get("Secret", `sh.helm.release.v1.web.v${revision}`);
  return ReleaseRecord.decode(Buffer.from(data.release, "base64").toString());
}
