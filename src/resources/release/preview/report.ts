import type { ObjectChange } from "../../../diff/impact/object-change.ts";
import { type LocalChart, templatesContain } from "../../../helm/chart.ts";
import { HelmError } from "../../../helm/helm.ts";
import { mayCallLookup } from "../../../helm/render.ts";
import type { TrackedRender } from "../../../helm/taint-tracking.ts";
import { isCrd } from "../../../kinds/object.ts";
import { ApiError, ClusterNotFoundError, ClusterUnreachableError, NoKubeconfigError } from "../../../kube/errors.ts";
import type { ResourceState } from "../../../pulumi/resource.ts";
import { redactor } from "../../../secrets/secret-set.ts";
import { isPlanChannelOpen, publishHooks, publishPlan } from "../../../system/plan-channel.ts";
import type { JsonObject } from "../../../util/json.ts";
import { UNKNOWN, UnknownInputError } from "../../../util/properties.ts";
import { formatMessage, getErrorMessage, ProviderError } from "../../../util/provider-error.ts";
import type { ReleasePlan } from "../plan.ts";
import type { ReleaseRecord } from "../records/record.ts";
import type { Release } from "../release.ts";
import { pairObjects, summarizeChanges } from "./change-summary.ts";
import { publishReleasePlan, publishRenderedObjects } from "./publish-plan.ts";

/** The inputs that must be known to render the chart. */
const RENDER_INPUTS = ["name", "namespace", "checksum", "postrender", "values"];

/** What an install or an upgrade would change. */
export interface ReleasePreview extends Pick<TrackedRender, "tracksUnknowns"> {
  objects: (Parameters<typeof summarizeChanges>[2][number] & { origin?: string })[];
  /** The operation, as in `install as revision 1`. */
  title: string;
  oldObjects: JsonObject[];
  /** The records that `oldObjects` come from. */
  history?: readonly ReleaseRecord[] | undefined;
  /** Lines to print after the changed objects. */
  notes?: string[];
  /** Absent if the objects were only compared with the previous manifest. */
  plan?: ReleasePlan | undefined;
  /** The hooks that run. */
  hooks?: ObjectChange[];
}

/**
 * Logs the changes in the result of `render`, and registers the CRDs among its templates for the rest of the preview.
 * An error that depends on the cluster is a warning: an earlier step of the update may create what is missing.
 */
export async function reportPreview(
  release: Release,
  chart: LocalChart | undefined,
  old: ResourceState | undefined,
  render: (chart: LocalChart) => Promise<ReleasePreview>,
): Promise<void> {
  const { report } = release.call;
  const prefix = "the release's objects cannot be listed";
  const unknownInput = RENDER_INPUTS.find((key) => release.inputs.data[key] === UNKNOWN);
  const subject = unknownInput === "checksum" ? "the chart" : unknownInput;
  const publishIncomplete = (reason: string): void =>
    publishPlan(release.call.urn, { type: "incomplete", reason: redactor.mask(reason) });
  if (subject || !chart) {
    publishIncomplete(`${subject} is not known yet.`);
    return report.info("PreviewIncomplete", `${prefix}, since ${subject} is not known yet.`);
  }
  try {
    const { title, objects, oldObjects, history, notes = [], tracksUnknowns, plan, hooks = [] } = await render(chart);
    for (const { object, origin } of objects) {
      if (isCrd(object) && origin !== "crds") release.session.registerPendingCrd(object);
    }
    const { summary, lines } = await summarizeChanges(release, oldObjects, objects, old, history);
    const caveat = tracksUnknowns
      ? undefined
      : "Some values are not known yet, so any object may differ in the update.";
    report.info("ReleaseChange", formatMessage(`${release.label}: ${title}, ${summary}.`, ...lines, ...notes, caveat));
    if (!isPlanChannelOpen()) return;
    if (caveat) publishIncomplete(caveat);
    await publishReleasePlan(release, chart, await pairObjects(release, oldObjects, objects, old, history), plan);
    await publishRenderedObjects(release, objects);
    publishHooks(release.call.urn, hooks);
  } catch (error) {
    publishIncomplete(error instanceof ProviderError ? error.summary : getErrorMessage(error));
    if (error instanceof UnknownInputError) return report.info("PreviewIncomplete", `${prefix}: ${error.message}`);
    if (!(error instanceof ProviderError && dependsOnCluster(error, release, chart))) throw error;
    const hint = "The update will fail with the same error, unless an earlier step resolves it.";
    report.warn("PreviewIncomplete", formatMessage(`${prefix}: ${error.summary}`, ...error.details, hint));
  }
}

function dependsOnCluster(error: ProviderError, { session, values }: Release, chart: LocalChart): boolean {
  const { deleteUnreachable, skipUpdateUnreachable } = session.settings;
  if (error instanceof ClusterNotFoundError && (deleteUnreachable || skipUpdateUnreachable)) return true;
  if ([ClusterUnreachableError, NoKubeconfigError, ApiError].some((type) => error instanceof type)) return true;
  if (!(error instanceof HelmError && /execution error at|nil pointer|error calling/.test(error.message))) return false;
  return templatesContain(chart, values, "Capabilities.APIVersions") || mayCallLookup(chart, values);
}
