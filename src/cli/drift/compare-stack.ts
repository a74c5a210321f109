import pLimit from "p-limit";
import { getObjectRef, RELEASE_TYPE } from "../../kinds/object.ts";
import { asString } from "../../util/json.ts";
import { getStackName } from "../../util/urn.ts";
import { showProgress } from "../output.ts";
import { createSetupError } from "../project.ts";
import { listProviders, type StackProvider } from "../stack/providers.ts";
import { registerStateSecrets } from "../stack/secrets.ts";
import type { StackResource } from "../stack/state.ts";
import { compareObject, isPatch } from "./compare-object.ts";
import { compareRelease, getReleaseRef } from "./compare-release.ts";
import { type Comparison, captureError } from "./comparison.ts";
import { buildReport, type DriftReport } from "./report.ts";

const MAX_CONCURRENT_RESOURCES = 64;

/** The options of `evenkeel drift` that affect the comparison. */
export interface ComparisonOptions {
  strict: boolean;
  /** Replaces the kubeconfig of every provider. */
  kubeconfig: string | undefined;
}

/** Compares the Kubernetes resources among `resources`, a stack's state, with their clusters. Sends only reads. */
export async function compareStack(resources: StackResource[], options: ComparisonOptions): Promise<DriftReport> {
  resources.forEach(registerStateSecrets);
  const providers = listProviders(resources, options.kubeconfig);
  const onClusters = providers.filter(({ isRenderMode }) => !isRenderMode);
  const total = countResources(onClusters);
  if (total === 0) {
    throw createSetupError("the stack has no resource on a Kubernetes cluster.", "Select another stack with --stack.");
  }
  const patchManagers = new Set(
    resources.filter(isPatch).flatMap((it) => asString(it.outputs.data.__fieldManager) ?? []),
  );

  let completedCount = 0;
  async function compareResource(resource: StackResource, { connect }: StackProvider): Promise<Comparison[]> {
    const isRelease = resource.type === RELEASE_TYPE;
    const ref = isRelease ? getReleaseRef(resource) : getObjectRef(resource.outputs.data);
    const comparisons = await captureError({ ref, urn: resource.urn }, async () => {
      const session = await connect();
      return isRelease
        ? compareRelease(resource, session, patchManagers)
        : [await compareObject(resource, session, patchManagers)];
    });
    showProgress(`Checked ${++completedCount} of ${total} resources`);
    return comparisons;
  }

  showProgress(`Checked 0 of ${total} resources`);
  const comparisons = await Promise.all(
    onClusters.map((provider) =>
      pLimit(MAX_CONCURRENT_RESOURCES).map(provider.resources, (resource) => compareResource(resource, provider)),
    ),
  );
  showProgress("Checking health");
  return buildReport(comparisons.flat(2), {
    stack: getStackName(resources[0]?.urn ?? ""),
    strict: options.strict,
    renderedCount: countResources(providers) - total,
  });
}

function countResources(providers: readonly StackProvider[]): number {
  return providers.reduce((count, { resources }) => count + resources.length, 0);
}
