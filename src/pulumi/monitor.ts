import type { Json } from "../util/json.ts";
import { type Properties, TAG, toPlainProperties, UNKNOWN } from "../util/properties.ts";
import { openChannel } from "./channel.ts";
import * as wire from "./monitor-messages.ts";

const CAPABILITIES = { acceptSecrets: true, acceptResources: true, aliasSpecs: true, supportsResultReporting: true };
type RegisterRequest = Parameters<typeof wire.RegisterResourceRequest.encode>[0];

interface ChildRegistration {
  type: string;
  name: string;
  inputs: Properties;
  /** URNs. */
  dependencies: string[];
  /** Names under which a previous run may have registered the same object. */
  aliasNames: readonly string[];
  aliasUrns: string[];
  retainOnDelete: boolean | undefined;
}

export interface RegisteredResource {
  urn: string;
  /** Empty while it is unknown. */
  id: string;
  /** False if its step failed or was skipped, and the run continues. */
  succeeded: boolean;
}

/** A component's outputs, each a list or a map of its children, or `undefined` if some of them are unknown. */
export type ComponentOutputs = Record<string, RegisteredResource[] | Map<string, RegisteredResource> | undefined>;

/** A component that is registered with the engine, before its children are. */
export interface ComponentRegistration {
  readonly urn: string;
  readonly type: string;
  readonly name: string;
  readonly inputs: Properties;
  readonly preview: boolean;
  getChildUrn(type: string, name: string): string;
  /** Resolves when the engine has finished with the child: created, updated, or found unchanged. */
  register(child: ChildRegistration): Promise<RegisteredResource>;
}

/** The children's reference to this provider. Without it, those of an inline program would use a second process. */
export interface ProviderReference {
  /** `urn::id`. Older engines do not send it. */
  reference: string | undefined;
  /** The requested version, which selects the same default provider. */
  version: string | undefined;
}

/** Handles the engine's Construct request. `populate` registers the children. */
export async function handleConstruct(
  encoded: Uint8Array,
  { ownProvider, formerTypes }: { ownProvider: ProviderReference; formerTypes: Readonly<Record<string, string>> },
  populate: (registration: ComponentRegistration) => Promise<ComponentOutputs>,
): Promise<Uint8Array> {
  const { monitorEndpoint, dryRun, inputs, ...options } = wire.ConstructRequest.decode(encoded);
  const parentStackTraceHandle = options.stackTraceHandle;
  const channel = openChannel(monitorEndpoint);
  const send = async (resource: RegisterRequest): Promise<RegisteredResource> => {
    const request = wire.RegisterResourceRequest.encode({ ...resource, ...CAPABILITIES, parentStackTraceHandle });
    const response = await channel.call("/pulumirpc.ResourceMonitor/RegisterResource", request);
    const { urn, id, result, unknown } = wire.RegisterResourceResponse.decode(response);
    return { urn, id, succeeded: result === "success" && !unknown };
  };
  try {
    const formerType = formerTypes[options.type];
    const aliases = formerType ? [...options.aliases, encodeAlias({ type: formerType })] : options.aliases;
    const { urn } = await send({ ...options, aliases, object: toPlainProperties({}) });
    const outputs = await populate({
      urn,
      type: options.type,
      name: options.name,
      inputs,
      preview: dryRun,
      getChildUrn: (type, name) => `${urn.split("::", 3).join("::")}$${type}::${name}`,
      register: ({ inputs: object, aliasNames, ...child }) =>
        send({
          ...child,
          object,
          custom: true,
          parent: urn,
          provider: options.providers.get("kubernetes") ?? ownProvider.reference,
          version: ownProvider.reference ? undefined : ownProvider.version,
          // Older engines do not propagate it to children.
          protect: options.protect || undefined,
          aliases: aliasNames.map((name) => encodeAlias({ name })),
          // Without this map, every property counts as depending on `dependencies`, and is replaced with them.
          propertyDependencies: new Map(Object.keys(object.data).map((key) => [key, { urns: [] }])),
        }),
    });
    // After any resource fails, the engine finishes the running steps but accepts no new event, so this call fails.
    // Without it, the SDK would get the children as the engine exits, and log one failed lookup for each of them.
    const completion = wire.RegisterResourceOutputsRequest.encode({ urn, outputs: toPlainProperties({}) });
    await channel.call("/pulumirpc.ResourceMonitor/RegisterResourceOutputs", completion);
    const entries = Object.entries(outputs);
    return wire.ConstructResponse.encode({
      urn,
      state: toPlainProperties(Object.fromEntries(entries.map(([name, children]) => [name, toReferences(children)]))),
      stateDependencies: new Map(
        entries.map(([name, children = []]) => [name, { urns: [...children.values()].map((child) => child.urn) }]),
      ),
    });
  } finally {
    channel.close();
  }
}

function toReferences(children: ComponentOutputs[string]): Json {
  const toReference = ({ urn, id }: RegisteredResource): Json => ({ [TAG]: "resource", urn, id });
  if (!children) return UNKNOWN;
  if (Array.isArray(children)) return children.map(toReference);
  return Object.fromEntries(children.entries().map(([key, child]) => [key, toReference(child)]));
}

function encodeAlias(spec: { name?: string; type?: string }): Uint8Array {
  return wire.Alias.encode({ spec: wire.AliasSpec.encode(spec) });
}
