import {
  flattenLists,
  getChildSecretPaths,
  IDENTITY_PATHS,
  type Manifest,
  withoutUnsetFields,
} from "../apply/documents.ts";
import { lookUpScopes, withNamespace } from "../apply/scope.ts";
import { upsertsObjects } from "../apply/settings.ts";
import {
  formatObjectRef,
  getApiGroup,
  getGroupKind,
  getObjectKey,
  getObjectRef,
  getQualifiedName,
  type ObjectRef,
  toTypeToken,
} from "../kinds/object.ts";
import type { Session } from "../provider/session.ts";
import type { Call } from "../pulumi/call.ts";
import { assertKnownInputs, CHART_V4, COMPONENT_INPUTS, getBooleanInput, getStringInput } from "../pulumi/inputs.ts";
import type { ComponentOutputs, ComponentRegistration, RegisteredResource } from "../pulumi/monitor.ts";
import { SecretSet } from "../secrets/secret-set.ts";
import { isDeepEqual, isObject, type JsonObject } from "../util/json.ts";
import { formatPath, getAt, withAt } from "../util/path.ts";
import { getSecretStrings, UNKNOWN, UnknownInputError } from "../util/properties.ts";
import { formatMessage, ProviderError } from "../util/provider-error.ts";
import type { Child, Component, ComponentContents, ComponentRequest } from "./component.ts";
import { findDependencies, findSourceKeys, sortChildren } from "./dependencies.ts";
import { getVersionAliasTypes } from "./version-aliases.ts";

/** Loads and validates all objects of `component`, then registers them as its children. Returns its outputs. */
export async function registerChildren(
  component: Component,
  registration: ComponentRegistration,
  session: Session,
  call: Call,
): Promise<ComponentOutputs> {
  const { type, name, inputs, preview, getChildUrn } = registration;
  const request = { name, inputs, preview, session, call };
  const inputTypes = COMPONENT_INPUTS[type];
  if (inputTypes) assertKnownInputs(inputs.data, inputTypes);
  try {
    const contents = await component(request);
    const { children, isComplete } = await nameChildren(contents, request, getChildUrn);
    const dependencies = findDependencies(children, isComplete);
    const ordered = sortChildren(dependencies);
    if (!isComplete) warnIncompletePreview(call, "some of its inputs are not known yet");

    let registered: RegisteredResource[] | undefined;
    const register = async (): Promise<boolean> => {
      registered = await registerAll(ordered, dependencies, registration);
      return registered.every((child) => child.succeeded);
    };
    await (contents.wrapRegistration ? contents.wrapRegistration(ordered, register) : register());
    // Responding without the children would make the engine delete them.
    if (!registered) throw new Error("the component's children were not registered");
    return getOutputs(type, ordered, isComplete ? registered : undefined);
  } catch (error) {
    if (!(error instanceof UnknownInputError && preview)) throw error;
    warnIncompletePreview(call, error.message);
    return getOutputs(type, []);
  }
}

/** `resources` has one entry for each of `children`, or is `undefined` if unknown inputs make the list incomplete. */
function getOutputs(type: string, children: readonly Child[], resources?: RegisteredResource[]): ComponentOutputs {
  if (type !== CHART_V4) return { resources };
  const keys = children.map(({ ref }) => `${ref.apiVersion}/${ref.kind}::${getQualifiedName(ref)}`);
  return { resources, resourceMap: resources && new Map(resources.map((child, index) => [keys[index] ?? "", child])) };
}

function warnIncompletePreview(call: Call, cause: string): void {
  const summary = `this preview cannot name all of the component's objects: ${cause}.`;
  const detail =
    "Any that it shows as deleted are missing only for that reason. The update decides with the real values.";
  call.report.warn("PreviewIncomplete", formatMessage(summary, detail));
}

/** Registers concurrently, each child after its dependencies: a workload may need a later sibling to become ready. */
async function registerAll(
  ordered: readonly Child[],
  dependencies: ReadonlyMap<Child, readonly Child[]>,
  { inputs, register }: ComponentRegistration,
): Promise<RegisteredResource[]> {
  const secretInputs = new SecretSet(getSecretStrings(inputs));
  const skipAwait = getBooleanInput(inputs.data, "skipAwait");
  const registrations = new Map<Child, Promise<RegisteredResource>>();
  const childrenByKey = new Map(ordered.map((child) => [getObjectKey(child.ref), child]));
  const registerChild = async (child: Child): Promise<RegisteredResource> => {
    const required = dependencies.get(child) ?? [];
    // A workload follows the siblings that it reads, so that its own step restarts it. It needs no stored dependency.
    const sources = findSourceKeys(child).flatMap((key) => childrenByKey.get(key) ?? []);
    await Promise.all([...required, ...sources].map((other) => registrations.get(other)));
    const { type, name, aliasNames, aliasUrns, retainOnDelete } = child;
    const data = withoutUnsetFields(skipAwait ? withSkipAwait(child.object, skipAwait) : child.object);
    const inputs = { data, secrets: getChildSecretPaths(child, secretInputs) };
    const urns = required.map(({ urn }) => urn);
    return register({ type, name, aliasNames, aliasUrns, retainOnDelete, inputs, dependencies: urns });
  };
  // A set's iterator also visits the items that are added during the iteration.
  const firstBatch = new Set(ordered.filter((child) => child.isRegisteredFirst));
  for (const child of firstBatch) for (const other of dependencies.get(child) ?? []) firstBatch.add(other);
  for (const isFirst of [true, false]) {
    for (const child of ordered) if (firstBatch.has(child) === isFirst) registrations.set(child, registerChild(child));
    await Promise.all(registrations.values());
  }
  return Promise.all(ordered.map((child) => registrations.get(child) as Promise<RegisteredResource>));
}

function withSkipAwait(object: JsonObject, skipAwait: true | typeof UNKNOWN): JsonObject {
  // Unknown annotations stay unknown, and Check rejects annotations of the wrong type.
  if (!isObject(getAt(object, "metadata", "annotations") ?? {})) return object;
  return withAt(object, ["metadata", "annotations", "pulumi.com/skipAwait"], String(skipAwait));
}

/**
 * Assigns each object the same type and name as the Go provider does, since the engine deletes a renamed resource.
 * Objects with an unknown identity are omitted, and `isComplete` is then false.
 */
async function nameChildren(
  contents: ComponentContents,
  { name: componentName, inputs, session, call }: ComponentRequest,
  getChildUrn: ComponentRegistration["getChildUrn"],
): Promise<{ children: Child[]; isComplete: boolean }> {
  const prefix = getStringInput(inputs.data, "resourcePrefix") ?? componentName;
  if (prefix === UNKNOWN) throw new UnknownInputError("resourcePrefix is not known yet");
  const getChildName = (ref: ObjectRef): string => (prefix ? `${prefix}:` : "") + getQualifiedName(ref);

  const allManifests = contents.manifests.flatMap(flattenLists);
  const manifests = allManifests.filter(hasKnownIdentity).map(validateManifest);
  const objects = manifests.map(({ object }) => object);
  const needsNamespace = await lookUpScopes(objects, session);
  const needsDefault = objects.some((object) => needsNamespace(object) !== false);
  const namespace = contents.namespace || (needsDefault ? await session.getDefaultNamespace() : "");
  const isAmbient = !inputs.data.namespace && session.settings.namespace === undefined;
  const ambientRefs: ObjectRef[] = [];

  const children = new Map<string, Child>();
  let isComplete = manifests.length === allManifests.length;
  for (const manifest of manifests) {
    const isMissingNamespace = needsNamespace(manifest.object);
    if (isMissingNamespace !== false && namespace === UNKNOWN) {
      isComplete = false;
      continue;
    }
    const object = isMissingNamespace ? withNamespace(manifest.object, namespace) : manifest.object;
    const ref = getObjectRef(object);
    // A chart's templates set the namespace explicitly.
    const usesDefault = isMissingNamespace || ref.namespace === contents.namespace;
    if (isAmbient && ref.namespace && usesDefault) ambientRefs.push(ref);
    if (isMissingNamespace === undefined) {
      const summary = `${getGroupKind(ref)} is not a known kind, so its objects get no default namespace.`;
      const hint = "Make this component depend on the one that installs the CRD, or set metadata.namespace.";
      call.report.warn("NoKindMatch", `${summary} ${hint}`);
    }
    // A custom kind's scope may be known in one run and not in the next. An alias prevents the deletion.
    const mayBeRenamed = isMissingNamespace !== false && getApiGroup(ref.apiVersion).includes(".");
    const aliasRef = { ...ref, namespace: isMissingNamespace ? undefined : namespace };
    const aliasNames = mayBeRenamed ? [getChildName(aliasRef)] : [];
    const [type, name] = [toTypeToken(ref), getChildName(ref)];
    const versionAliasUrns = getVersionAliasTypes(ref).map((aliasType) => getChildUrn(aliasType, name));
    const aliasUrns = [...(contents.getAliasUrns?.(getObjectRef(manifest.object)) ?? []), ...versionAliasUrns];
    const child = { ...manifest, object, ref, type, name, urn: getChildUrn(type, name), aliasNames, aliasUrns };
    const duplicate = children.get(getObjectKey(ref));
    if (duplicate) reportDuplicate(duplicate, child, call);
    children.set(getObjectKey(ref), child);
  }
  const urns = new Set(children.values().map(({ urn }) => urn));
  // A built-in kind may be served by two API groups, and the engine rejects an alias to another child.
  const named = [...children.values()].map((child) => ({
    ...child,
    aliasUrns: child.aliasUrns.filter((urn) => !urns.has(urn)),
  }));
  const refs = named.map(({ ref }) => ref);
  if (upsertsObjects(session.settings)) session.deployment.handovers.addComponent(call.urn, refs);
  const getAliasUrns = ({ type, aliasNames }: Child): string[] => aliasNames.map((name) => getChildUrn(type, name));
  const childUrns = named.flatMap((child) => [child.urn, ...getAliasUrns(child), ...child.aliasUrns]);
  session.components.addConstructed({ urn: call.urn, prefix, childUrns, ambientRefs });
  return { children: named, isComplete };
}

function hasKnownIdentity({ object }: Manifest): boolean {
  return [...IDENTITY_PATHS, ["metadata"]].every((path) => getAt(object, ...path) !== UNKNOWN);
}

/** Throws if the identity of `manifest` is invalid. Returns it with the apiVersion `core/v1` normalized to `v1`. */
function validateManifest(manifest: Manifest): Manifest {
  const { object, source } = manifest;
  const createError = (reason: string, hint: string): ProviderError =>
    new ProviderError(`${source}: ${reason}.`, { code: "InvalidManifest", hint });
  for (const path of IDENTITY_PATHS) {
    const [field, value] = [formatPath(path), getAt(object, ...path) ?? ""];
    if (typeof value === "object") throw createError(`${field} must be a string`, "Check the indentation.");
    if (typeof value !== "string") {
      throw createError(`${field} must be a string`, "Quote it: YAML parses it as a number or a boolean.");
    }
    if (value === "" && field !== "metadata.namespace") {
      const hint =
        "Every object needs apiVersion, kind and metadata.name (case-sensitive); generateName is not supported.";
      throw createError(`the object has no ${field}`, hint);
    }
  }
  if (!/^[\w.-]+(?:\/[\w.-]+)? [A-Za-z][\w-]*$/.test(`${object.apiVersion} ${object.kind}`)) {
    throw createError("apiVersion or kind contains an invalid character", "Write them like apps/v1 and Deployment.");
  }
  return object.apiVersion === "core/v1" ? { ...manifest, object: { ...object, apiVersion: "v1" } } : manifest;
}

/** Throws if the definitions differ and the user can edit one: a misnamed copy would delete the intended object. */
function reportDuplicate(first: Child, second: Child, { report }: Call): void {
  const code = "InvalidManifest";
  const summary = `${formatObjectRef(second.ref)} is defined twice: in ${first.source} and in ${second.source}.`;
  const isThirdParty = first.isThirdParty && second.isThirdParty;
  if (isDeepEqual(first.object, second.object)) {
    if (!isThirdParty) report.warn(code, `${summary} They are identical, so remove either one.`);
  } else if (isThirdParty) report.warn(code, `${summary} They differ, and the second is used.`);
  else throw new ProviderError(summary, { code, hint: "They differ. Remove or rename one of them." });
}
