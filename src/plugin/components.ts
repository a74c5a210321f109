import type { Component, Invoke } from "../components/component.ts";
import { trackSecretCopies } from "../components/copied-secrets.ts";
import { preventCrdDeadlock } from "../components/crd-deadlock.ts";
import { registerChildren } from "../components/register-children.ts";
import type { Session } from "../provider/session.ts";
import type { Call } from "../pulumi/call.ts";
import { handleConstruct, type ProviderReference } from "../pulumi/monitor.ts";
import { type Properties, toPlainProperties } from "../util/properties.ts";
import { getErrorMessage, ProviderError } from "../util/provider-error.ts";

/** Implementations by token. Each is loaded on demand, so that a stack does not load what it does not use. */
type Loaders<T> = Readonly<Record<string, () => Promise<T>>>;

const INVOKES: Loaders<Invoke> = {
  "kubernetes:yaml:decode": async () => (await import("../components/yaml-components.ts")).invokeYamlDecode,
  "kubernetes:kustomize:directory": async () => (await import("../components/kustomize.ts")).invokeKustomizeDirectory,
  "kubernetes:helm:template": async () => (await import("../components/chart-v3.ts")).invokeHelmTemplate,
};

/** The types of the SDK-side components that call each invoke. */
const INVOKING_TYPES: Readonly<Record<string, string[]>> = {
  "kubernetes:yaml:decode": ["kubernetes:yaml:ConfigFile", "kubernetes:yaml:ConfigGroup"],
  "kubernetes:kustomize:directory": ["kubernetes:kustomize:Directory"],
  "kubernetes:helm:template": ["kubernetes:helm.sh/v3:Chart"],
};

const COMPONENTS: Loaders<Component> = {
  "kubernetes:yaml/v2:ConfigFile": async () => (await import("../components/yaml-components.ts")).loadConfigFile,
  "kubernetes:yaml/v2:ConfigGroup": async () => (await import("../components/yaml-components.ts")).loadConfigGroup,
  "kubernetes:kustomize/v2:Directory": async () => (await import("../components/kustomize.ts")).loadKustomizeDirectory,
  "kubernetes:helm.sh/v4:Chart": async () => (await import("../components/chart-v4.ts")).loadChart,
};

/** A component is aliased to one with the same name and its former type. */
const FORMER_TYPES = { "kubernetes:helm.sh/v4:Chart": "kubernetes:helm.sh/v3:Chart" };

/** The Kubernetes SDK declares the output `resourceMap` since version 4.35. */
const MIN_RESOURCE_MAP_MINOR_VERSION = 35;

/** Calls the provider function `token` with `args`. If it throws, every later write of this run fails. */
export async function handleInvoke(token: string, args: Properties, session: Session, call: Call): Promise<Properties> {
  const invoke = await loadImplementation(INVOKES, token, "function");
  try {
    const objects = await session.deployment.handovers.trackRender(() => invoke(args, session, call));
    session.components.addInvoked(INVOKING_TYPES[token] ?? [], objects);
    trackSecretCopies(objects, session);
    preventCrdDeadlock(objects, INVOKING_TYPES[token] ?? [], session);
    return toPlainProperties({ result: objects });
  } catch (error) {
    // An inline Node program whose invoke failed still reports completion. Before showing the error, the engine would
    // delete the objects that were never registered, and their dependents.
    const summary = "it was not changed, because a chart or manifest of this run could not be read.";
    const [details, hint] = [[getErrorMessage(error)], "Correct that error, and run the update again."];
    session.children.blockWrites(new ProviderError(summary, { code: "WriteBlocked", details, hint }));
    throw error;
  }
}

/** Handles the serialized Construct `request`, and returns the serialized response. */
export function constructComponent(
  request: Uint8Array,
  { session, own }: { session: Session; own: ProviderReference },
  createCall: (urn: string) => Call,
): Promise<Uint8Array> {
  return handleConstruct(request, { ownProvider: own, formerTypes: FORMER_TYPES }, async (construction) => {
    const component = await loadImplementation(COMPONENTS, construction.type, "component");
    const tracked: Component = (input) => session.deployment.handovers.trackRender(() => component(input));
    const outputs = await registerChildren(tracked, construction, session, createCall(construction.urn));
    if (!canReadResourceMap(own.version)) delete outputs.resourceMap;
    return outputs;
  });
}

/** An SDK sends one request for each child in each output, even in an output that it does not declare. */
function canReadResourceMap(sdkVersion: string | undefined): boolean {
  const minorVersion = /^v?4\.(\d+)\./.exec(sdkVersion ?? "")?.[1];
  return minorVersion === undefined || Number(minorVersion) >= MIN_RESOURCE_MAP_MINOR_VERSION;
}

function loadImplementation<T>(loaders: Loaders<T>, token: string, category: string): Promise<T> {
  const load = Object.hasOwn(loaders, token) ? loaders[token] : undefined;
  if (load) return load();
  const hint = `These exist: ${Object.keys(loaders).join(", ")}.`;
  throw new ProviderError(`there is no ${category} ${token}.`, { code: "InvalidInput", hint });
}
