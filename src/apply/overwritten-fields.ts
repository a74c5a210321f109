// The engine shows a create without old values, even if it is an upsert or a Patch of an existing object.

import { type Change, diffObjects } from "../diff/compare.ts";
import { FieldManagerClassifier } from "../diff/field-managers.ts";
import { LiveField } from "../diff/live-field.ts";
import { mergeThreeWay } from "../diff/merge.ts";
import { formatObject, getObjectRef } from "../kinds/object.ts";
import type { Call } from "../pulumi/call.ts";
import type { Schema } from "../schema/schema.ts";
import { MASK, redactor } from "../secrets/secret-set.ts";
import { type Json, type JsonObject, omit } from "../util/json.ts";
import { forEachLeaf, formatPath, getAt, isWithin, type Path, withAt } from "../util/path.ts";
import { hasUnknown, type Properties, UNKNOWN } from "../util/properties.ts";
import { formatMessage, ignoreProviderError } from "../util/provider-error.ts";
import { findOtherVersionManagers, hasPreviousOwner } from "./adoption.ts";
import { withoutZeroValues } from "./normalize-inputs.ts";
import { publishOverwrite } from "./publish-plan.ts";
import { withZeroValues } from "./request-bodies.ts";
import { getImplicitSecretPaths, LAST_APPLIED_ANNOTATION } from "./secret-paths.ts";
import { upsertsObjects } from "./settings.ts";
import type { CreateOptions, DryRunResult } from "./store.ts";
import { getReleaseId } from "./takeover.ts";
import type { ClusterDependencies } from "./writer.ts";
import { findZeroValues, isEnforced } from "./zero-values.ts";

const MAX_VALUE_LENGTH = 160;

/** Reports the old and new values of the fields that the create `options` overwrites in an existing object. */
export async function reportOverwrittenFields(
  dependencies: ClusterDependencies,
  options: CreateOptions,
  dryRun: DryRunResult,
  call: Call,
): Promise<void> {
  const { cluster, schemas, settings, ownsObject } = dependencies;
  const inputs = { data: options.inputs, secrets: options.secretPaths ?? [] };
  const writesAnyObject = !ownsObject || upsertsObjects(settings);
  if (!writesAnyObject && !options.adoptsOtherVersion) return;
  const ref = getObjectRef(inputs.data);
  const accepted = dryRun.outcome === "accepted" ? dryRun : undefined;
  const needsRead = dryRun.outcome === "skipped" && !hasUnknown([ref.name, ref.namespace ?? ""]);
  const live = needsRead ? await cluster.get(ref, call.signal).catch(ignoreProviderError) : accepted?.live;
  if (!live || (!writesAnyObject && findOtherVersionManagers(live, inputs.data).length === 0)) return;
  if (ownsObject) reportAdoption(live, call);

  const schema = await schemas.getCachedSchema(ref);
  const result =
    accepted?.result ?? (await predictOverwrite(inputs.data, LiveField.fromObject(live, schema), ownsObject));
  publishOverwrite(live, result, inputs, schema, call);
  const lines = await formatOverwrittenFields(live, result, inputs, schema);
  const summary = `${formatObject(live)} already exists, and`;
  if (lines.length > 0)
    call.report.info("FieldOverwritten", formatMessage(`${summary} these fields change:`, ...lines));
  else if (ownsObject) call.report.info("AlreadyExists", `${summary} is adopted with no change to its fields.`);
}

/** Tells what becomes of the previous owner of `live`, which the engine shows as an ordinary deletion. */
function reportAdoption(live: JsonObject, { report }: Call): void {
  const releaseId = getReleaseId(live);
  if (releaseId) {
    const [namespace, name] = releaseId.split("/");
    const message = formatMessage(
      `Objects of the Helm release ${releaseId} are adopted in place. Deleting its Release resource leaves them in the cluster.`,
      "If Pulumi does not manage that release, do not run `helm uninstall`, which may delete them. After the update, delete only its records:",
      `kubectl delete secret --namespace ${namespace} --selector owner=helm,name=${name}`,
    );
    // The annotations are the object's, and must not make a command do anything else.
    if (/^[\w.-]+\/[\w.-]+$/.test(releaseId)) report.infoOnce("Handover", message);
  } else if (hasPreviousOwner(live)) {
    const message =
      "Objects of other Pulumi resources are adopted in place. Deleting those leaves them in the cluster.";
    report.infoOnce("Handover", message);
  }
}

/** Returns the result of writing `inputs` over `live`, for a preview that cannot make a dry run. */
async function predictOverwrite(inputs: JsonObject, live: LiveField, ownsObject: boolean): Promise<JsonObject> {
  const classifier = new FieldManagerClassifier(undefined);
  const zeroValues = await findZeroValues(inputs, {}, live);
  const enforced = zeroValues.filter((zeroValue) => isEnforced(zeroValue, { ownsObject, live, classifier }));
  const bodies = withZeroValues({ previous: {}, desired: await withoutZeroValues(inputs) }, enforced, () => false);
  return mergeThreeWay({ ...bodies, live, classifier, omittedPaths: new Set() }).object;
}

/** Returns a line for each field in which `result` differs from `live`. `inputs` tells which values are secret. */
export async function formatOverwrittenFields(
  live: JsonObject,
  result: JsonObject,
  inputs: Properties,
  schema: Schema | undefined,
): Promise<string[]> {
  const secretPaths = [...inputs.secrets, ...getImplicitSecretPaths(live)];
  // List indexes differ between the inputs and the live object, so a secret in a list is recognized by its value.
  const secretValues = new Set(inputs.secrets.flatMap((path) => getLeaves(getAt(inputs.data, ...path))));
  const hasSecret = (value: Json | undefined): boolean =>
    getLeaves(value).some((leaf) => secretValues.has(leaf) || redactor.occursIn(String(leaf)));
  const [before, after] = await Promise.all([getContent(live), getContent(result)]);

  const formatChange = ({ path, before: oldValue, after: newValue }: Change): string => {
    const secretPath = secretPaths.find((candidate) => isWithin(path, candidate));
    // The keys of a secret map are secret too, except those of a Secret.
    if (secretPath) return `${formatPath(live.kind === "Secret" ? path : path.slice(0, secretPath.length))}: ${MASK}`;
    // The old value of a field that becomes secret is probably the previous secret.
    if (hasSecret(getAt(after, ...getAtomicPrefix(path, schema)))) return `${formatPath(path)}: ${MASK}`;
    return `${formatPath(path)}: ${formatValue(oldValue)} => ${formatValue(newValue)}`;
  };
  return [...new Set(diffObjects(before, after, schema).map(formatChange))];
}

function getContent(object: JsonObject): Promise<JsonObject> {
  return withoutZeroValues(withAt(omit(object, ["status"]), LAST_APPLIED_ANNOTATION, undefined));
}

function getLeaves(value: Json | undefined): Json[] {
  const leaves: Json[] = [];
  if (value !== undefined) forEachLeaf(value, (leaf) => leaves.push(leaf));
  return leaves;
}

/** Returns `path` up to its first list without keys, in which an old secret may be at any index. */
function getAtomicPrefix(path: Path, rootSchema: Schema | undefined): Path {
  let schema = rootSchema;
  for (const [index, step] of path.entries()) {
    if (typeof step === "number" && !schema?.listKeys) return path.slice(0, index);
    schema = typeof step === "number" ? schema?.getItems() : schema?.getField(step);
  }
  return path;
}

function formatValue(value: Json | undefined): string {
  if (value === undefined) return "(absent)";
  if (value === UNKNOWN) return "(unknown)";
  // Masking precedes truncation, after which a secret would not be found.
  const text = redactor.mask(JSON.stringify(value)).replaceAll(UNKNOWN, "(unknown)");
  return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}...` : text;
}
