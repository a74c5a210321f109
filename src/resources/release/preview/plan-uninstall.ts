import { describeRemoval, type ObjectChange } from "../../../diff/impact/object-change.ts";
import { describeHooks } from "../../../helm/hooks/describe-hooks.ts";
import { getUid } from "../../../kinds/object.ts";
import type { ResourceState } from "../../../pulumi/resource.ts";
import { redactor } from "../../../secrets/secret-set.ts";
import type { JsonObject } from "../../../util/json.ts";
import { isHandedOver } from "../handover.ts";
import { getPreviousResources, readLiveRecords } from "../records/previous-state.ts";
import { findRevisions } from "../records/revisions.ts";
import type { Release } from "../release.ts";
import { planRemovals } from "../removal.ts";

/** Returns what the deletion of the Release with the state `old` does to each object and hook. Sends only reads. */
export async function planUninstall(
  release: Release,
  old: ResourceState,
): Promise<{ object: ObjectChange; uid?: string | undefined; live?: JsonObject }[]> {
  const { revisions, isReinstalled } = await findRevisions(release, old);
  const records = isReinstalled ? [] : await readLiveRecords(release, revisions);
  const resources = [...(await getPreviousResources(release, records)).values()];
  const removals = await planRemovals(release, resources, { cause: { type: "requested" }, preview: true });
  const changes = removals.map(({ live, retainReason, error }) => {
    const object = describeRemoval(live, retainReason);
    if (error) object.notes.push(redactor.mask(`unless a hook resolves this, the update fails: ${error.summary}`));
    return { object, uid: getUid(live), live };
  });
  const liveObjects = removals.map(({ live }) => live);
  const hooks = isHandedOver(release, liveObjects) ? [] : (records.at(-1)?.hooks.map(({ object }) => object) ?? []);
  const stages = (["pre-delete", "post-delete"] as const).map((event) => [event, hooks] as const);
  return [...changes, ...describeHooks(stages).map((object) => ({ object }))];
}
