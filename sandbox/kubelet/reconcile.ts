import { type ApiClient, ApiError, type Json } from "../api.ts";

const RETRY_DELAY_MS = 2000;

/** Reconciles the `object` at the API `path`. Returns the milliseconds after which to requeue it, if any. */
export type Reconciler = (api: ApiClient, object: Json, path: string) => Promise<number | undefined>;

/** Calls `reconcile` whenever an object of the resource `plural` changes, never concurrently for one object. */
export function startController(api: ApiClient, apiPrefix: string, plural: string, reconcile: Reconciler): void {
  const objectsByUid = new Map<string, Json>();
  const requeueTimers = new Map<string, NodeJS.Timeout>();
  const activeUids = new Set<string>();

  async function processObject(uid: string): Promise<void> {
    const object = objectsByUid.get(uid);
    if (!object || activeUids.has(uid)) return;
    clearTimeout(requeueTimers.get(uid));
    requeueTimers.delete(uid);
    activeUids.add(uid);
    const path = `${apiPrefix}/namespaces/${object.metadata.namespace}/${plural}/${object.metadata.name}`;
    const delayMs = await reconcile(api, object, path).catch((error) => {
      // The object was deleted or modified, so a watch event follows.
      if (error instanceof ApiError && [404, 409].includes(error.status)) return undefined;
      console.error(String(error));
      return RETRY_DELAY_MS;
    });
    activeUids.delete(uid);
    if (objectsByUid.get(uid) !== object) await processObject(uid);
    else if (delayMs !== undefined) requeueTimers.set(uid, setTimeout(processObject, delayMs, uid));
  }

  api.watch(`${apiPrefix}/${plural}`, (object, isDeleted) => {
    const { uid } = object.metadata;
    if (isDeleted) objectsByUid.delete(uid);
    else objectsByUid.set(uid, object);
    processObject(uid);
  });
}
