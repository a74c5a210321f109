import { asString, type JsonObject } from "../util/json.ts";
import { getAt } from "../util/path.ts";

const RELEASE_LABELS = ["app.kubernetes.io/instance", "release"];

/** Returns the Helm release names in the labels of `object`. */
export function getReleaseNames(object: JsonObject): string[] {
  return RELEASE_LABELS.flatMap((label) => asString(getAt(object, "metadata", "labels", label)) || []);
}
