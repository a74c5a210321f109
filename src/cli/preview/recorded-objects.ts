// Lists the objects that a stack has deployed, in the API versions that its state and Helm's records have.

import { getObjectRef, type ObjectRef, RELEASE_TYPE } from "../../kinds/object.ts";
import { readLiveRecords } from "../../resources/release/records/previous-state.ts";
import { findRevisions } from "../../resources/release/records/revisions.ts";
import { Release } from "../../resources/release/release.ts";
import { getStoredInputs } from "../../resources/release/state.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { createSilentCall, listProviders, type StackProvider } from "../stack/providers.ts";
import { registerStateSecrets } from "../stack/secrets.ts";
import type { StackResource } from "../stack/state.ts";
import type { Message } from "./engine-events.ts";
import { listRecordedObjects } from "./removals.ts";
import type { ApiVersionSource } from "./upgrade-section.ts";

/** An object, the resource that manages it, and where it has its API version. */
export interface SourcedObject extends ObjectRef {
  urn: string;
  source: ApiVersionSource;
}

/** Returns the objects of `resources`, a stack's state, and an error for each Release whose records are unreadable. */
export async function findRecordedObjects(
  resources: readonly StackResource[],
): Promise<{ objects: SourcedObject[]; errors: Message[] }> {
  resources.forEach(registerStateSecrets);
  const errors: Message[] = [];
  const listObjects = async (resource: StackResource, provider: StackProvider): Promise<SourcedObject[]> => {
    const { urn, type, outputs } = resource;
    if (type !== RELEASE_TYPE) return [{ ...getObjectRef(outputs.data), urn, source: "state" }];
    if (provider.isRenderMode) {
      return listRecordedObjects(outputs.data).map((object) => ({ ...getObjectRef(object), urn, source: "state" }));
    }
    try {
      return (await readHelmRecords(resource, provider)).map((ref) => ({ ...ref, urn, source: "helm-record" }));
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      const text = redactor.mask(`Helm's records were not checked for API versions: ${error.message}`);
      errors.push({ urn, severity: "error", text, code: error.code });
      return [];
    }
  };
  const lists = listProviders(resources).flatMap((provider) =>
    provider.resources.map((it) => listObjects(it, provider)),
  );
  return { objects: (await Promise.all(lists)).flat(), errors };
}

/** Returns the objects and hooks of each revision that the next upgrade or uninstall of `resource` reads. */
async function readHelmRecords(resource: StackResource, { connect }: StackProvider): Promise<ObjectRef[]> {
  const release = new Release(getStoredInputs(resource), await connect(), createSilentCall(resource.urn));
  const records = await readLiveRecords(release, (await findRevisions(release, resource)).revisions);
  const objects = records.flatMap(({ objects, hooks }) => [...objects, ...hooks.map(({ object }) => object)]);
  return (await release.resolveResources(objects)).map(({ ref }) => ref);
}
