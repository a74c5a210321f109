// Compares a Helm release, and each object in its manifest, with the cluster. A refresh confirms a difference with a dry
// run, which needs write permission. Here, `managedFields` tell an edit from a mutation by the API server.

import { getJobTtlSeconds } from "../../apply/expired-jobs.ts";
import { findPredecessors, findPreviousManagers } from "../../apply/takeover.ts";
import { type FieldDifference, findDrift } from "../../diff/drift.ts";
import { findFieldChanges } from "../../diff/field-changes.ts";
import { FieldManagerClassifier, isManualTool } from "../../diff/field-managers.ts";
import type { LiveField } from "../../diff/live-field.ts";
import { toStoredForm } from "../../kinds/config-maps-and-secrets.ts";
import { getObjectKey, getObjectRef, type ObjectRef } from "../../kinds/object.ts";
import type { Session } from "../../provider/session.ts";
import { getDriftOptions } from "../../resources/release/drift.ts";
import { EXTERNAL_CHANGE_CHECKSUM } from "../../resources/release/inputs.ts";
import { FIELD_MANAGER } from "../../resources/release/ownership.ts";
import { createRedactionFactory } from "../../resources/release/preview/redaction.ts";
import { isExternalRevision } from "../../resources/release/read.ts";
import { getHistory, readLatestRecord } from "../../resources/release/records/history.ts";
import type { ReleaseRecord } from "../../resources/release/records/record.ts";
import { findRevisions } from "../../resources/release/records/revisions.ts";
import { Release, type ReleaseResource } from "../../resources/release/release.ts";
import { getStoredInputs, getStoredStatus } from "../../resources/release/state.ts";
import { findUnknownFields } from "../../schema/field-errors.ts";
import { redactor } from "../../secrets/secret-set.ts";
import type { JsonObject } from "../../util/json.ts";
import { isWithinAny, type Path, pathsOverlap } from "../../util/path.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { createSilentCall } from "../stack/providers.ts";
import type { StackResource } from "../stack/state.ts";
import {
  assertSameApiVersion,
  type Comparison,
  captureError,
  getOtherManagers,
  isItemRemoval,
  isSignificant,
} from "./comparison.ts";

interface ReleaseContext {
  release: Release;
  patchManagers: ReadonlySet<string>;
  getRedaction: ReturnType<typeof createRedactionFactory>;
  /** The objects of the latest revision, by `getObjectKey`, if that is not the stack's. */
  externalObjects: Map<string, JsonObject> | undefined;
}

/** Returns the reference by which a report names the Release `resource`. */
export function getReleaseRef(resource: StackResource): ObjectRef {
  const { name, namespace } = getStoredInputs(resource).data;
  return { apiVersion: "helm.sh/v3", kind: "Release", name: String(name), namespace: String(namespace) };
}

/** Compares the Release `resource` with the cluster. The first result is that of the release as a whole. */
export async function compareRelease(
  resource: StackResource,
  session: Session,
  patchManagers: ReadonlySet<string>,
): Promise<Comparison[]> {
  const subject = { ref: getReleaseRef(resource), urn: resource.urn };
  const release = new Release(getStoredInputs(resource), session, createSilentCall(resource.urn));
  const { revisions, isReinstalled } = await findRevisions(release, resource);
  const latest = await readLatestRecord(release, revisions);
  if (!latest || isReinstalled) return [{ ...subject, event: latest ? "recreated" : "deleted" }];

  const isExternal = await isExternalRevision(release, resource, latest);
  const stored = getStoredStatus(resource);
  const own = isExternal && stored.status === "deployed" ? await getHistory(release).read(stored.revision) : undefined;
  const baseline = own ?? latest;
  for (const text of [baseline, latest].flatMap((record) => record.getSecretStrings())) redactor.add(text);
  // A refresh stores an external revision as the stack's, and marks the inputs.
  const isRevised = isExternal || release.inputs.data.checksum === EXTERNAL_CHANGE_CHECKSUM;
  const message = `Revision ${latest.revision} (${latest.status}) is not the one that this stack deployed.`;
  const summary: Comparison = isRevised ? { ...subject, event: "revised", message } : subject;
  if (!own && latest.status !== "deployed") return [{ ...summary, error: createUndeployedError(latest) }];

  const context = {
    release,
    patchManagers,
    getRedaction: createRedactionFactory(release, baseline.objects, resource, own ? [own, latest] : [latest]),
    externalObjects: own && new Map(latest.objects.map((object) => [getObjectKey(getObjectRef(object)), object])),
  };
  const comparisons = await release.mapResources(baseline.objects, (member) =>
    captureError({ ...subject, ref: member.ref }, async () => [await compareReleaseObject(member, context)]),
  );
  return [summary, ...comparisons.flat()];
}

function createUndeployedError({ revision, status }: ReleaseRecord): ProviderError {
  return new ProviderError(`revision ${revision} is ${status}, so its objects have no settled desired state.`, {
    code: "NotReady",
    hint: "Complete the upgrade with `pulumi up`.",
  });
}

async function compareReleaseObject({ object, ref }: ReleaseResource, context: ReleaseContext): Promise<Comparison> {
  const { session, call } = context.release;
  const { cluster, readAhead } = session;
  const subject = { ref, urn: call.urn };
  const live = (await readAhead.takeObject(ref, call.signal)) ?? (await cluster.get(ref, call.signal));
  if (!live) return { ...subject, event: getJobTtlSeconds(object) === undefined ? "deleted" : undefined };
  assertSameApiVersion(ref, live);

  const classifier = createClassifier(live, context.patchManagers);
  const options = await getDriftOptions({ object, ref }, live, classifier, context.release);
  const { declared } = options;
  // An external revision is written under the release's own field manager.
  const externalObject = context.externalObjects?.get(getObjectKey(getObjectRef(object))) ?? object;
  const revisedFields = findFieldChanges(toStoredForm(object), toStoredForm(externalObject), options.live.schema);
  const isRevised = ({ oldPath }: FieldDifference): boolean =>
    revisedFields.some((it) => pathsOverlap(oldPath, it.oldPath));
  const candidates = findDrift(options).differences.filter(
    (it) => isSignificant(it, live, classifier) && (isRevised(it) || !isMutation(it, options.live, classifier)),
  );
  const prunedPaths = candidates.some(({ after }) => after === undefined)
    ? await findPrunedPaths(declared, session)
    : [];
  const differences = candidates.filter(({ oldPath }) => !isWithinAny(oldPath, prunedPaths));

  const { oldPaths, canShowOldValue } = context.getRedaction(object, { object, secrets: [] });
  const fields = { live, cluster, ownsObject: true, differences, classifier, canShowOldValue };
  return { ...subject, fields: { ...fields, declared: { data: declared, secrets: oldPaths } } };
}

/**
 * Returns a classifier for which only Helm and `patchManagers`, the stack's own Patches, write on behalf of the release.
 * An upgrade inherits from more managers, such as a kubectl that has applied a copy of `live`.
 */
function createClassifier(live: JsonObject, patchManagers: ReadonlySet<string>): FieldManagerClassifier {
  const resourceManagers = findPreviousManagers(live) ?? [];
  const isHelm = (name: string): boolean => !isManualTool(name) && !resourceManagers.includes(name);
  return new FieldManagerClassifier(FIELD_MANAGER, [...findPredecessors(live).filter(isHelm), ...patchManagers]);
}

/**
 * Returns whether the API server or a webhook caused `difference` in the release's own write. The release then still
 * owns the field, whereas a client that changes or removes a field takes it from its manager.
 */
function isMutation(difference: FieldDifference, root: LiveField, classifier: FieldManagerClassifier): boolean {
  const { before = null, live, newPath, isReorder } = difference;
  // A patch merges the items that have the same key.
  if (isItemRemoval(difference)) return live.matchItems([before])[0] !== undefined;
  if (isReorder || getOtherManagers(difference, classifier).length > 0) return false;
  let field: LiveField | undefined = root;
  for (const segment of newPath) {
    if (field?.isAtomic) return true;
    field = typeof segment === "number" ? field?.getItems()[segment] : field?.getField(segment);
  }
  return live.managers.length > 0;
}

/** Returns the paths in `declared` that the cluster's schema lacks. */
async function findPrunedPaths(declared: JsonObject, { schemas }: Session): Promise<Path[]> {
  const ref = getObjectRef(declared);
  const schema = (await schemas.fetchServerSchema(ref)) ?? (await schemas.getCachedSchema(ref));
  return schema ? findUnknownFields(declared, schema).map(({ path }) => path) : [];
}
