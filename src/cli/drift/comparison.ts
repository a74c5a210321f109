import { MAINTAINED_ANNOTATIONS } from "../../apply/drift.ts";
import { isZeroValue } from "../../diff/compare.ts";
import type { FieldDifference } from "../../diff/drift.ts";
import type { FieldManagerClassifier } from "../../diff/field-managers.ts";
import type { FieldManager } from "../../diff/live-field.ts";
import type { Redaction } from "../../diff/masked-change.ts";
import { getMetadataString, type ObjectRef } from "../../kinds/object.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { pruneAndApplyDefaults } from "../../schema/normalize.ts";
import { isSameQuantity } from "../../schema/quantity.ts";
import { isDeepEqual, type JsonObject } from "../../util/json.ts";
import { isWithinAny, type Path } from "../../util/path.ts";
import type { Properties } from "../../util/properties.ts";
import { ProviderError } from "../../util/provider-error.ts";

/** What kubectl records about a command, as opposed to what the command changed. */
const KUBECTL_METADATA_PATHS: Path[] = [
  ...MAINTAINED_ANNOTATIONS,
  ["metadata", "annotations", "kubernetes.io/change-cause"],
  ["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"],
  ["status"],
];
const CREATING_MANAGERS = /^kubectl-(create|client-side-apply|expose|run)$/;

/** How one object, or a Helm release as a whole, compares with the last update. It contains secrets. */
export interface Comparison {
  ref: ObjectRef;
  /** The resource that manages the object. */
  urn: string;
  /** What happened to it as a whole. `revised` means that a Helm release has a revision from outside the stack. */
  event?: "deleted" | "recreated" | "revised" | undefined;
  /** Describes the revision, for `revised`. */
  message?: string;
  /** Why it could not be checked. */
  error?: ProviderError;
  /** Set if the object exists. */
  fields?: FieldComparison;
}

/** The differences between a declared object and the live one. */
export interface FieldComparison extends Pick<Redaction, "canShowOldValue"> {
  declared: Properties;
  live: JsonObject;
  cluster: Cluster;
  /** False for a Patch. */
  ownsObject: boolean;
  differences: FieldDifference[];
  classifier: FieldManagerClassifier;
}

/** Returns the result of `compare` for `subject`, or the reason why that failed. */
export async function captureError(
  subject: Pick<Comparison, "ref" | "urn">,
  compare: () => Promise<Comparison[]>,
): Promise<Comparison[]> {
  try {
    return await compare();
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    return [{ ...subject, error }];
  }
}

/** Throws unless `live` has the API version of `ref`, since fields may have moved between versions. */
export function assertSameApiVersion(ref: ObjectRef, live: JsonObject): void {
  if (live.apiVersion === ref.apiVersion) return;
  throw new ProviderError(`the API server no longer serves ${ref.apiVersion}, so the fields cannot be compared.`, {
    code: "NoKindMatch",
    hint: `Change the apiVersion to ${live.apiVersion}, and run \`pulumi up\`.`,
  });
}

/** Returns the field managers of the live value in `difference`, other than the resource's own. */
export function getOtherManagers(difference: FieldDifference, classifier: FieldManagerClassifier): FieldManager[] {
  // The managers of a list did not necessarily remove or reorder its items.
  if (isItemRemoval(difference) || difference.isReorder) return [];
  return difference.live.managers.filter((manager) => ["manual", "controller"].includes(classifier.classify(manager)));
}

/** Returns whether `difference` is a declared item that a live list lacks. Its `live` is then the list. */
export function isItemRemoval({ after, live }: FieldDifference): boolean {
  return after === undefined && Array.isArray(live.value);
}

/** Returns whether `difference` is more than another form of the declared value, or metadata that kubectl added to `object`. */
export function isSignificant(
  difference: FieldDifference,
  object: JsonObject,
  classifier: FieldManagerClassifier,
): boolean {
  const { before, after, newPath, live } = difference;
  if (before === undefined) {
    // kubectl owns the defaults of an object that it created, and that the stack has imported since.
    const creationTime = getMetadataString(object, "creationTimestamp");
    const isCreator = ({ name, time }: FieldManager): boolean => CREATING_MANAGERS.test(name) && time === creationTime;
    return !isWithinAny(newPath, KUBECTL_METADATA_PATHS) && !getOtherManagers(difference, classifier).every(isCreator);
  }
  if (isItemRemoval(difference)) return true;
  if (after === undefined) {
    const isEmpty = typeof before === "object" && Object.keys(before ?? {}).length === 0;
    return !isEmpty && !(live.schema?.omitsZero && typeof before !== "object" && isZeroValue(before));
  }
  if (live.schema?.isQuantity) return !isSameQuantity(before, after);
  return !isDeepEqual(before, after) && !isDeepEqual(pruneAndApplyDefaults(before, live.schema), after);
}
