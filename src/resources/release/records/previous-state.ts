// The previous desired state of a release: the last deployed revision, and every later one, since a failed or
// interrupted revision may have written any of its objects.
import { FieldManagerClassifier } from "../../../diff/field-managers.ts";
import { LiveField } from "../../../diff/live-field.ts";
import { mergeThreeWay } from "../../../diff/merge.ts";
import { getObjectKey } from "../../../kinds/object.ts";
import { getBuiltInSchema } from "../../../schema/built-in.ts";
import { isDeepEqual, type JsonObject } from "../../../util/json.ts";
import type { Release, ReleaseResource } from "../release.ts";
import { getHistory, getLatestRevision, type Revision } from "./history.ts";
import type { ReleaseRecord } from "./record.ts";

/** `object` has every field and list item of `versions`, with the latest value. */
export interface PreviousResource extends ReleaseResource {
  /** The object in each record that has it, oldest first. */
  versions: JsonObject[];
  /** Whether a revision that succeeded has the object. */
  wasDeployed: boolean;
}

/** Reads the records of those `revisions` whose objects may be live, oldest first. */
export async function readLiveRecords(release: Release, revisions: readonly Revision[]): Promise<ReleaseRecord[]> {
  if (!getLatestRevision(revisions)) return [];
  const findLast = (status: string): number => revisions.findLastIndex((revision) => revision.status === status);
  const supersededIndex = findLast("superseded");
  // An uninstall overwrites the status of the deployed revision, before which no revision is live.
  const fallbackIndex = supersededIndex < 0 ? -1 : Math.max(supersededIndex, findLast("uninstalling"));
  const baseIndex = findLast("deployed") >= 0 ? findLast("deployed") : fallbackIndex;
  const history = getHistory(release);
  const liveRevisions = revisions.slice(Math.max(baseIndex, findLast("uninstalled") + 1));
  const records = await Promise.all(liveRevisions.map(({ number }) => history.read(number)));
  return records.filter((record) => record !== undefined);
}

/** Returns the union of the objects in `records`, by `getObjectKey`. */
export async function getPreviousResources(
  release: Release,
  records: readonly ReleaseRecord[],
): Promise<Map<string, PreviousResource>> {
  const resources = new Map<string, PreviousResource>();
  const succeeded = records.filter(({ status }) => status === "deployed" || status === "superseded");
  const deployed = await release.resolveResources(succeeded.flatMap(({ objects }) => objects));
  const deployedKeys = new Set(deployed.map(({ ref }) => getObjectKey(ref)));
  for (const { object, ref } of await release.resolveResources(records.flatMap(({ objects }) => objects))) {
    const key = getObjectKey(ref);
    const earlier = resources.get(key);
    const union = earlier ? await mergeVersions(earlier, object) : object;
    const versions = [...(earlier?.versions ?? []), object];
    resources.set(key, { object: union, ref, versions, wasDeployed: deployedKeys.has(key) });
  }
  return resources;
}

async function mergeVersions({ object, ref }: ReleaseResource, later: JsonObject): Promise<JsonObject> {
  if (isDeepEqual(object, later)) return later;
  const live = LiveField.fromObject(object, await getBuiltInSchema(ref));
  const classifier = new FieldManagerClassifier(undefined);
  return mergeThreeWay({ previous: {}, desired: later, live, classifier, omittedPaths: new Set() }).object;
}
