// Objects that a release hands over to another resource, and objects that it adopts from one.

import { completeAdoption, revertAdoption } from "../../apply/adoption.ts";
import {
  createReleaseHolder,
  findPredecessors,
  findPreviousManagers,
  getHeldBy,
  getReleaseId,
  isHeldByResource,
} from "../../apply/takeover.ts";
import { ObjectWriter } from "../../apply/writer.ts";
import { getObjectRef, getUid } from "../../kinds/object.ts";
import { ignoreRbacForbidden } from "../../kube/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { parseUrn } from "../../util/urn.ts";
import { mapConcurrently } from "./batches.ts";
import { FIELD_MANAGER } from "./ownership.ts";
import type { Release } from "./release.ts";
import { listCrds, type PendingRevision } from "./render.ts";

/** Describes the other resource that adopts or has adopted `live`, an object of `release`, if any. */
export function describeNewOwner({ id, session, call }: Release, live: JsonObject): string | undefined {
  const { deployment } = session;
  const { handovers } = deployment;
  const ref = getObjectRef(live);
  const urns = [deployment.getOwner(getUid(live))?.urn, handovers.findAdopter(ref), handovers.findComponent(ref)];
  const urn = urns.find((candidate) => candidate !== undefined && candidate !== call.urn);
  if (urn) return `the resource "${parseUrn(urn).name}"`;
  if (isHeldByResource(live)) return "another Pulumi resource";
  const ownerId = getReleaseId(live) ?? id;
  return ownerId !== id && handovers.isAdoptingRelease(ownerId) ? `the release ${ownerId}` : undefined;
}

/** Whether the application of `release`, whose existing objects are `liveObjects`, continues under another owner. */
export function isHandedOver(release: Release, liveObjects: readonly JsonObject[]): boolean {
  const belongsToOtherRelease = (live: JsonObject): boolean => (getReleaseId(live) ?? release.id) !== release.id;
  if (liveObjects.some((live) => describeNewOwner(release, live))) return true;
  return liveObjects.length > 0 && liveObjects.every(belongsToOtherRelease);
}

/** Marks `live` so that its previous owner does not delete it. `inputs` is what `release` has applied to it, if anything. */
export async function markAdopted(release: Release, live: JsonObject, inputs?: JsonObject): Promise<JsonObject> {
  const { session, call } = release;
  const writer = await ObjectWriter.create(session, getObjectRef(live), { dryRun: false, isStrict: false }, call);
  const ownership = { manager: FIELD_MANAGER, heldBy: createReleaseHolder(), predecessors: findPredecessors(live) };
  return completeAdoption(session.cluster, {
    writer,
    object: live,
    inputs: inputs ?? live,
    removesPredecessors: !inputs,
    ...ownership,
  });
}

/**
 * Returns the live objects of the hooks and of the CRDs in `crds/` that `pending` adopts from a Pulumi resource. They
 * are not in the release's manifest, but may be children of the chart that it replaces.
 */
export async function findAuxiliaryAdoptions(pending: PendingRevision, hooks: JsonObject[]): Promise<JsonObject[]> {
  const { release, baseline } = pending;
  if (!release.isEnabled("takeOwnership") || baseline?.status === "deployed") return [];
  const adoptions = await release.mapResources([...listCrds(pending), ...hooks], async ({ ref }) => {
    if (!ref.name) return [];
    const live = await release.session.cluster.get(ref, release.call.signal).catch(ignoreRbacForbidden);
    // A resource that stays in the program keeps its object.
    return live && findPreviousManagers(live) && !release.session.deployment.getOwner(getUid(live)) ? [live] : [];
  });
  return adoptions.flat();
}

/**
 * Returns those of `liveObjects` that `release` adopted to the previous owners that are in the program, as after a
 * reverted handover. Returns whether there were any.
 */
export async function returnAdoptedObjects(release: Release, liveObjects: readonly JsonObject[]): Promise<boolean> {
  const { id, session, call } = release;
  const adopted = liveObjects.filter((live) => getReleaseId(live) === id && getHeldBy(live));
  const owners = await mapConcurrently(adopted, async (live) => {
    const owner = await session.deployment.findPreviousOwner(live, call);
    if (owner) await revertAdoption(session, live, { manager: FIELD_MANAGER, ...owner }, call);
    return owner;
  });
  return owners.some(Boolean);
}
