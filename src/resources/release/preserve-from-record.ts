// The deployed generated values of a release are read from Helm's record, and from a live object only to adopt it.

import type { Render } from "../../helm/chart.ts";
import { renderDeterministically } from "../../helm/generated-values/preserve.ts";
import * as supplied from "../../helm/generated-values/supplied-values.ts";
import { HelmError } from "../../helm/helm.ts";
import { mergeMaps } from "../../helm/values.ts";
import { toStoredForm } from "../../kinds/config-maps-and-secrets.ts";
import { getObjectRef } from "../../kinds/object.ts";
import { ChildRegistry } from "../../provider/child-registry.ts";
import type { Session } from "../../provider/session.ts";
import { memoizeAsync } from "../../util/async.ts";
import type { JsonObject } from "../../util/json.ts";
import { getAt, withAt } from "../../util/path.ts";
import { getHistory } from "./records/history.ts";
import { readLiveRecords } from "./records/previous-state.ts";
import type { ReleaseRecord } from "./records/record.ts";
import type { Release } from "./release.ts";
import { getEffectiveValues, type PendingRevision } from "./render.ts";

/** Returns a copy of the session of `release` whose live objects come from `loadObjects`, or else from the cluster if `adopts`. */
export function withDeployedObjects(
  release: Release,
  loadObjects: () => Promise<JsonObject[]>,
  adopts = false,
): Session {
  const loadByKey = memoizeAsync(
    async () => new Map((await loadObjects()).map((object) => [release.getResourceKey(getObjectRef(object)), object])),
  );
  return {
    ...release.session,
    children: new ChildRegistry(),
    // Resource keys do not depend on the scope, so discovery is unnecessary.
    isNamespaced: async () => undefined,
    getLiveObject: async (ref, signal) => {
      const object = (await loadByKey()).get(release.getResourceKey(ref));
      if (object) return toStoredForm(object);
      return adopts ? release.session.getLiveObject(ref, signal) : undefined;
    },
  };
}

/** Returns the render options that preserve the generated values of `pending.history`, or those of a `replaced` release. */
export function preserveFromRecord(
  pending: PendingRevision,
  replaced?: Release,
): { wrapRender: (render: Render) => Render; session: Session } {
  const { release } = pending;
  let baseRender: Render;
  const wrapRender = (render: Render): Render => {
    baseRender = render;
    return render;
  };
  // The objects are loaded only after a render, and only if that render has generated a value.
  const loadObjects = async (): Promise<JsonObject[]> => {
    const inherits = replaced?.namespace === release.namespace && release.isEnabled("takeOwnership");
    const inherited = inherits ? await readLiveRecords(replaced, await getHistory(replaced).list()) : [];
    const recorded = mergeRecordedObjects(release, [...(pending.history ?? []), ...inherited]);
    const sources = await classifyRemovedValues(recorded, pending, baseRender);
    const path = ["metadata", "annotations", supplied.SUPPLIED_VALUES_ANNOTATION];
    return Promise.all(
      recorded.map(async (object) => withAt(object, path, await supplied.fingerprintSuppliedValues(object, sources))),
    );
  };
  return { wrapRender, session: withDeployedObjects(release, loadObjects, release.isEnabled("takeOwnership")) };
}

/** Returns the objects and hooks of `records`. The deployed record's fields take precedence, and else the latest's. */
function mergeRecordedObjects(release: Release, records: ReleaseRecord[]): JsonObject[] {
  const isDeployed = ({ status }: ReleaseRecord): number => Number(status === "deployed");
  const objects = records
    .toSorted((a, b) => isDeployed(a) - isDeployed(b))
    .flatMap(({ objects, hooks }) => [...objects, ...hooks.map(({ object }) => object)]);
  const versionsByKey = Map.groupBy(objects, (object) => release.getResourceKey(getObjectRef(object)));
  return [...versionsByKey.values()].map((versions) =>
    versions.reduce((merged, version) => mergeMaps(toStoredForm(merged), toStoredForm(version))),
  );
}

/** Finds the old values that were supplied and have changed. Helm's record has them, so no fingerprint is stored. */
async function classifyRemovedValues(
  recorded: JsonObject[],
  pending: PendingRevision,
  render: Render,
): Promise<supplied.ValueSources[]> {
  const [oldValues, newValues] = [pending.baseline?.values ?? {}, getEffectiveValues(pending)];
  const candidates = supplied.findCandidates(oldValues, recorded);
  const removed = candidates.filter(({ path }) => getAt(newValues, ...path) !== getAt(oldValues, ...path));
  if (removed.length === 0) return [];
  try {
    const rendered = await renderDeterministically({ chart: pending.chart, values: oldValues, render, lookup: false });
    const objects = rendered.map(({ object }) => object);
    return [supplied.classifyValues(removed, recorded, objects)];
  } catch (error) {
    // The new chart rejects the old values, so every deployed value counts as generated.
    if (error instanceof HelmError) return [];
    throw error;
  }
}
