import { fetchCapabilities } from "../../../helm/capabilities.ts";
import type { LocalChart } from "../../../helm/chart.ts";
import { HelmError } from "../../../helm/helm.ts";
import { withDeployedObjects } from "../preserve-from-record.ts";
import type { ReleaseRecord } from "../records/record.ts";
import type { Release } from "../release.ts";
import { renderRevision } from "../render.ts";
import { summarizeChanges } from "./change-summary.ts";

/** Returns whether rendering `chart` as the revision of `record` produces the objects in `record`. */
export async function rendersAsRecorded(release: Release, chart: LocalChart, record: ReleaseRecord): Promise<boolean> {
  const { revision } = record;
  const operation = revision === 1 ? "install" : "upgrade";
  const pending = { release, chart, revision, operation, baseline: record } as const;
  const capabilities = await fetchCapabilities(release.session.cluster);
  const session = withDeployedObjects(release, async () => record.objects);
  try {
    const { objects } = await renderRevision(pending, { capabilities, session, preview: false });
    const withoutHooks = objects.filter(({ origin }) => origin !== "hook");
    return (await summarizeChanges(release, record.objects, withoutHooks, undefined)).lines.length === 0;
  } catch (error) {
    // The recorded chart did render, so this one differs. The update reports the error.
    if (error instanceof HelmError) return false;
    throw error;
  }
}
