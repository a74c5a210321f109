import { getObjectRef } from "../../kinds/object.ts";
import type { RemainingRelease } from "../../provider/handover-registry.ts";
import type { Call } from "../../pulumi/call.ts";
import type { JsonObject } from "../../util/json.ts";
import { getCrdReleaseId } from "./crd-upgrade.ts";
import { getHistory } from "./records/history.ts";
import { readLiveRecords } from "./records/previous-state.ts";
import { Release } from "./release.ts";

/** Describes `release`, which stays in the program. Its records are read only if an adopted object is deleted. */
export function toRemainingRelease(release: Release): RemainingRelease {
  const { id, name, namespace, inputs, session } = release;
  const { urn } = release.call;
  const getKey = (object: JsonObject): string => release.getResourceKey(getObjectRef(object));
  const readKeys = async (call: Call): Promise<{ manifestKeys: Set<string>; hookKeys: Set<string> }> => {
    const reader = new Release(inputs, session, call);
    const records = await readLiveRecords(reader, await getHistory(reader).list());
    return {
      manifestKeys: new Set(records.flatMap(({ objects }) => objects.map(getKey))),
      hookKeys: new Set(records.flatMap(({ hooks }) => hooks.map(({ object }) => getKey(object)))),
    };
  };
  let keys: ReturnType<typeof readKeys> | undefined;
  return {
    urn,
    async findOwner(object, call) {
      keys ??= readKeys(call);
      const { manifestKeys, hookKeys } = await keys;
      if (manifestKeys.has(getKey(object))) return { urn, release: { name, namespace } };
      return hookKeys.has(getKey(object)) || getCrdReleaseId(object) === id ? { urn } : undefined;
    },
  };
}
