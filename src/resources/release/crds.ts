import pLimit from "p-limit";
import { createNoKindMatchError, translateApiError } from "../../apply/api-errors.ts";
import { retryOnUnavailableWebhook } from "../../apply/retry.ts";
import { isInCrds, type LocalChart } from "../../helm/chart.ts";
import { isFileEnabled } from "../../helm/dependencies.ts";
import { parseCrdFile, parseCrdFileWithoutSchemas } from "../../helm/manifest.ts";
import { formatObject, getObjectKey, getObjectRef, isCrd, type ObjectRef } from "../../kinds/object.ts";
import { ApiError, hasReason, isRbacForbidden } from "../../kube/errors.ts";
import { asArray, asObject, type Json, type JsonObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import { formatMessage, ProviderError, prefixError } from "../../util/provider-error.ts";
import {
  buildCrdPatch,
  type CrdSource,
  compareCrds,
  getDesiredSpec,
  getVersions,
  withCrdSource,
} from "./crd-upgrade.ts";
import type { Release } from "./release.ts";

/** Helm's timeout for new CRDs, which does not depend on that of the release. */
const ESTABLISHED_TIMEOUT_SECONDS = 60;
const MAX_WRITE_ATTEMPTS = 5;
const MANUAL_UPGRADE_HINT =
  "If that is safe, update it with `helm show crds CHART | kubectl apply --server-side -f -`, then run `pulumi up --refresh`.";
/** Bounds the number of live CRDs in memory, across all releases. */
const limitConcurrency = pLimit(32);

/** An object in `crds/`. Nearly all are CRDs, but Helm accepts any kind. */
interface ChartCrd {
  withoutSchemas: JsonObject;
  getFullCrd(): JsonObject;
}

interface CrdStep extends ChartCrd {
  action: "create" | "upgrade";
  /** The change for the preview, such as `adds version v2, spec.size`. Empty for a create. */
  summary: string;
  /** The merge patch of an upgrade. */
  patch?: JsonObject;
  /** The chart's CRD, with the `spec` that it has before and after an upgrade. */
  specVersions?: { before: JsonObject; after: JsonObject };
}

export interface CrdPlan {
  steps: CrdStep[];
  source: CrdSource;
  operation: "install" | "upgrade";
}

const objectsByFile = new WeakMap<Buffer, ChartCrd[]>();

/** Returns the CRDs in `crds/` of the chart and of the subcharts that `values` enable. */
export function getChartCrds(chart: LocalChart, values: JsonObject): ChartCrd[] {
  return listObjects(chart, values).filter(({ withoutSchemas }) => isCrd(withoutSchemas));
}

function listObjects({ files }: LocalChart, values: JsonObject): ChartCrd[] {
  return [...files]
    .filter(([name]) => isInCrds(name) && /\.(ya?ml|json)$/i.test(name) && isFileEnabled(name, files, values))
    .flatMap(([name, file]) => objectsByFile.getOrInsertComputed(file, () => parseFile(file, `the chart's ${name}`)));
}

function parseFile(file: Buffer, source: string): ChartCrd[] {
  const flattenLists = (documents: Json[]): JsonObject[] =>
    documents.map(asObject).flatMap((object) => (object.items ? flattenLists(asArray(object.items)) : [object]));
  let objects: JsonObject[] | undefined;
  const getObject = (index: number): JsonObject => {
    objects ??= flattenLists(parseCrdFile(String(file), source));
    return asObject(objects[index]);
  };
  return flattenLists(parseCrdFileWithoutSchemas(String(file), source))
    .map((withoutSchemas, index) => ({ withoutSchemas, getFullCrd: () => getObject(index) }))
    .filter(({ withoutSchemas }) => withoutSchemas.kind);
}

/** Returns the entries that a CRD adds to `.Capabilities.APIVersions`. */
export function getCrdApiVersions({ withoutSchemas: crd }: ChartCrd): string[] {
  return getVersions(crd)
    .flatMap(({ name, served }) => (served ? [`${getAt(crd, "spec", "group")}/${name}`] : []))
    .flatMap((apiVersion) => [apiVersion, `${apiVersion}/${getAt(crd, "spec", "names", "kind")}`]);
}

/** Plans the writes for the objects in `crds/`, and warns about each outdated CRD that it must not upgrade. */
export async function planCrds(
  release: Release,
  chart: LocalChart,
  values: JsonObject,
  operation: CrdPlan["operation"],
): Promise<CrdPlan> {
  const source = { releaseId: release.id, chartName: chart.metadata.name, chartVersion: chart.metadata.version };
  const objectsByKey = new Map<string, ChartCrd>();
  for (const object of release.isEnabled("skipCrds") ? [] : listObjects(chart, values)) {
    if (operation === "upgrade" && !isCrd(object.withoutSchemas)) continue;
    // As in Helm, the first of two objects with the same name is used.
    objectsByKey.getOrInsert(getObjectKey(getRef(release, object)), object);
  }
  const steps = await limitConcurrency.map(objectsByKey.values(), (object) => planStep(release, object, source));
  return { steps: steps.filter((step) => step !== undefined), source, operation };
}

/** Returns the reference to an object in `crds/`. Requests ignore the namespace of a cluster-scoped kind. */
function getRef(release: Release, { withoutSchemas }: ChartCrd): ObjectRef {
  const ref = getObjectRef(withoutSchemas);
  return { ...ref, namespace: ref.namespace ?? release.namespace };
}

async function planStep(release: Release, object: ChartCrd, source: CrdSource): Promise<CrdStep | undefined> {
  const { session, call, label } = release;
  const { withoutSchemas, getFullCrd } = object;
  const ref = getRef(release, object);
  const createStep: CrdStep = { withoutSchemas, getFullCrd, action: "create", summary: "" };
  let live: JsonObject | undefined;
  try {
    live = ref.name ? await session.cluster.get(ref, call.signal) : undefined;
  } catch (error) {
    if (!isRbacForbidden(error)) throw error;
    if (!isCrd(withoutSchemas) || !(await isKindServed(release, withoutSchemas))) return createStep;
    call.report.info("Forbidden", `${label}: RBAC denies get on CRD ${ref.name}, so it may be older than the chart's.`);
    return undefined;
  }
  if (!live) return createStep;
  // A chart for old clusters has a v1beta1 CRD, whose fields cannot be compared.
  if (!isCrd(live) || live.apiVersion !== ref.apiVersion) return undefined;
  const comparison = compareCrds(live, getFullCrd(), source);
  if (!comparison) return undefined;
  const { additions, blocker } = comparison;
  if (!blocker) {
    const summary = additions ? `adds ${additions}` : "changes its spec, with the same versions and fields";
    return {
      ...createStep,
      action: "upgrade",
      summary,
      specVersions: {
        before: { ...getFullCrd(), spec: live.spec ?? null },
        after: { ...getFullCrd(), spec: getDesiredSpec(live, getFullCrd()) },
      },
      patch: buildCrdPatch(live, withCrdSource(getFullCrd(), source)),
    };
  }
  const difference = additions ? "is older than" : "differs from";
  const summary = `${label}: CRD ${ref.name} ${difference} the one in the chart, and is not upgraded because ${blocker}.`;
  if (!additions) call.report.info("OutdatedCrd", summary);
  else {
    const detail = `It lacks ${additions}. The API server prunes unknown fields.`;
    call.report.warn("OutdatedCrd", formatMessage(summary, detail, MANUAL_UPGRADE_HINT));
  }
  return undefined;
}

/** Whether API discovery, which needs no permission, lists the kind that `crd` defines. */
async function isKindServed({ session }: Release, crd: JsonObject): Promise<boolean> {
  const apiVersion = `${getAt(crd, "spec", "group")}/${getVersions(crd)[0]?.name}`;
  const kind = String(getAt(crd, "spec", "names", "kind"));
  return (await session.cluster.findServedVersion({ apiVersion, kind })) !== undefined;
}

/** Runs the steps of `plan`. Resolves when the CRDs are established and API discovery lists them. */
export async function applyCrds(release: Release, plan: CrdPlan): Promise<void> {
  const { crds = [], others = [] } = Object.groupBy(plan.steps, (step) =>
    isCrd(step.withoutSchemas) ? "crds" : "others",
  );
  const applyCrd = async (step: CrdStep): Promise<void> => {
    const written = await limitConcurrency(() => applyStep(release, plan, step));
    if (written) await waitForCrd(release, written);
  };
  // No write may be in flight when the caller handles a failure.
  for (const result of await Promise.allSettled(crds.map(applyCrd))) {
    if (result.status === "rejected") throw result.reason;
  }
  // These may be custom resources of the CRDs, or may depend on an earlier Namespace.
  for (const step of others) await applyStep(release, plan, step);
}

/** Runs `step`, and plans it again if another client wrote the object first. Returns the object if it was written. */
async function applyStep(release: Release, plan: CrdPlan, step: CrdStep, attempt = 1): Promise<JsonObject | undefined> {
  try {
    const write = (): Promise<JsonObject> => writeObject(release, step, plan.source);
    return await retryOnUnavailableWebhook(release.timeoutSeconds, release.call, write);
  } catch (cause) {
    const isExisting = hasReason(cause, "AlreadyExists");
    if (isExisting && !isCrd(step.withoutSchemas)) return undefined;
    if ((isExisting || hasReason(cause, "Conflict")) && attempt < MAX_WRITE_ATTEMPTS) {
      const nextStep = await planStep(release, step, plan.source);
      return nextStep && applyStep(release, plan, nextStep, attempt + 1);
    }
    // Without the `get` permission, a CRD that is not established yet is planned as a create each time.
    if (isExisting) return undefined;
    const subject = formatObject(step.withoutSchemas);
    const error = translateApiError(cause, getRef(release, step));
    const isRejection =
      cause instanceof ApiError
        ? [400, 403, 422].includes(cause.statusCode)
        : cause instanceof ProviderError && cause.code === "NoKindMatch";
    // Helm writes to `crds/` only to create an object during an install, so no other rejection fails the release.
    const isRequired = step.action === "create" && plan.operation === "install";
    if (isRequired || !isRejection || !(error instanceof ProviderError)) throw prefixError(subject, error);
    const summary = `${release.label}: ${subject} was not ${step.action}d: ${error.summary}`;
    const detail = step.summary ? `The chart ${step.summary}. The API server prunes unknown fields.` : undefined;
    release.call.report.warn("OutdatedCrd", formatMessage(summary, ...error.details, detail, MANUAL_UPGRADE_HINT));
    return undefined;
  }
}

async function writeObject(release: Release, step: CrdStep, source: CrdSource): Promise<JsonObject> {
  const { cluster, schemas } = release.session;
  const ref = getRef(release, step);
  const resource = await cluster.findResource(ref);
  if (!resource) throw createNoKindMatchError(ref);
  const options = { fieldManager: "helm", signal: release.call.signal };
  if (step.patch) {
    const { object } = await cluster.client.mergePatch(resource, ref, step.patch, options);
    schemas.registerWrittenCrd(object);
    return object;
  }
  const body = isCrd(step.withoutSchemas) ? withCrdSource(step.getFullCrd(), source) : step.getFullCrd();
  return (await cluster.client.create(resource, ref.namespace, body, options)).object;
}

async function waitForCrd({ session, call, label }: Release, written: JsonObject): Promise<void> {
  const settings = { inputs: {}, timeoutSeconds: ESTABLISHED_TIMEOUT_SECONDS };
  const { error } = await (await session.getWaiter()).waitForReady(written, settings, call);
  if (!error) return;
  const { code, summary, details } = error;
  if (code === "Forbidden") {
    call.report.info(code, `${label}: RBAC denies get on ${formatObject(written)}, so it is not awaited.`);
    return;
  }
  const hint = "Check its status.conditions for a name conflict with another CRD, then run `pulumi up` again.";
  throw new ProviderError(summary, { code, details, hint, cause: error });
}
