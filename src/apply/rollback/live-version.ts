import { diffObjects } from "../../diff/compare.ts";
import { getObjectRef } from "../../kinds/object.ts";
import { getBuiltInSchema } from "../../schema/built-in.ts";
import type { JsonObject } from "../../util/json.ts";
import { withoutZeroValues } from "../normalize-inputs.ts";

/**
 * Returns the one of `versions`, inputs that were written in this order, whose `spec` the workload `live` has. That
 * need not be the last one, since an update may have been rolled back, or interrupted before its write.
 */
export async function findLiveVersion(
  live: JsonObject,
  versions: readonly JsonObject[],
): Promise<JsonObject | undefined> {
  const schema = await getBuiltInSchema(getObjectRef(live));
  const candidates = await Promise.all(
    versions.toReversed().map(async (version) => {
      const changes = diffObjects(live, await withoutZeroValues(version), schema).filter(
        ({ path }) => path[0] === "spec",
      );
      // A live field that a version lacks may be a default, so it only breaks a tie.
      const { delete: undeclared = [] } = Object.groupBy(changes, ({ kind }) => kind);
      const undeclaredLength = JSON.stringify(undeclared.map(({ before }) => before)).length;
      return { version, mismatchCount: changes.length - undeclared.length, undeclaredLength };
    }),
  );
  candidates.sort((a, b) => a.mismatchCount - b.mismatchCount || a.undeclaredLength - b.undeclaredLength);
  return candidates[0]?.version;
}
