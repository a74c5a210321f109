import { RELEASE_TYPE } from "../kinds/object.ts";
import type { EngineLog } from "../pulumi/log.ts";
import * as wire from "../pulumi/messages.ts";
import type { ProviderReference } from "../pulumi/monitor.ts";
import type { ResourceHandler } from "../pulumi/resource.ts";
import {
  createResourceMethods,
  encodeCheckResponse,
  encodeDiffResponse,
  type Method,
  type Methods,
  UnimplementedError,
} from "../pulumi/server.ts";
import { memoizeAsync } from "../util/async.ts";
import { asString } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseUrn } from "../util/urn.ts";
import { checkConfiguration, checkSdkVersion, readSettings, SDK_VERSION } from "./configuration.ts";
import {
  diffConfiguration,
  getAbandonedCluster,
  hideOldKubeconfig,
  markKubeconfigSecret,
} from "./configuration-diff.ts";
import { type OpenedSession, openSession } from "./open-session.ts";
import { PackageRegistry } from "./package-schema/packages.ts";

interface Provider extends OpenedSession {
  own: ProviderReference;
  getReleaseHandler(): Promise<ResourceHandler>;
}

/** Returns the RPC methods of one provider, for which the engine starts a process. Cancel calls `cancel`. */
export function createProviderMethods(log: EngineLog, cancel: () => void): Methods {
  let configured: Provider | undefined;
  let engineToleratesMissingPaths = false;
  const getProvider = (): Provider => {
    if (configured) return configured;
    throw new ProviderError("The provider is used before it is configured.", {
      code: "UnsupportedVersion",
      hint: "Upgrade Pulumi to 3.125 or later.",
    });
  };
  const packages = new PackageRegistry(SDK_VERSION);
  const getHandler = async (urn: string): Promise<ResourceHandler> => {
    const { type } = parseUrn(urn);
    const { getReleaseHandler, objectHandler } = getProvider();
    return type === RELEASE_TYPE ? getReleaseHandler() : packages.getHandler(type, objectHandler);
  };
  const { Check } = createResourceMethods((urn) => {
    // Only Check verifies the SDK version, so an older SDK's state can still be refreshed and destroyed.
    checkSdkVersion(getProvider().own.version, urn);
    // Under `--run-program`, the engine refreshes one resource while it updates another.
    getProvider().session.readAhead.disable();
    return getHandler(urn);
  });

  return {
    ...createResourceMethods(getHandler),
    Check: Check as Method,
    ...packages.methods,

    async Handshake(bytes) {
      // The request has no version. This flag is the oldest one that is newer than that behavior of `ignoreChanges`.
      engineToleratesMissingPaths = wire.ProviderHandshakeRequest.decode(bytes).invokeWithPreview;
      throw new UnimplementedError("The provider's capabilities are in its response to Configure.");
    },

    GetPluginInfo: async () => wire.PluginInfo.encode({ version: SDK_VERSION }),

    async Attach(bytes) {
      log.attach(wire.PluginAttach.decode(bytes).address);
      return wire.Empty.encode({});
    },

    async Cancel() {
      cancel();
      return wire.Empty.encode({});
    },

    CheckConfig(bytes) {
      const { urn, news } = wire.CheckRequest.decode(bytes);
      return encodeCheckResponse(news, async () => {
        checkConfiguration(urn, news.data);
        return markKubeconfigSecret(news);
      });
    },

    async DiffConfig(bytes) {
      const { oldInputs, news } = wire.DiffRequest.decode(bytes);
      const diff = await diffConfiguration(oldInputs.data, news.data);
      // Once the provider is configured, the engine asks this for each resource that moves to it.
      const isInPlace = await configured?.recordProviderChange(getAbandonedCluster(oldInputs.data, diff));
      return encodeDiffResponse(
        isInPlace ? { changed: true, properties: [] } : hideOldKubeconfig(diff, oldInputs.data),
      );
    },

    async Configure(bytes) {
      const { args, urn, id } = wire.ConfigureRequest.decode(bytes);
      const reference = urn && id ? `${urn}::${id}` : undefined;
      // The engines that send the reference also update an imported resource.
      const engine = { engineUpdatesImports: reference !== undefined, engineToleratesMissingPaths };
      const opened = await openSession(readSettings(args.data), engine);
      // An attached process is configured once per run, so nothing that depends on the settings may outlive `configured`.
      const getReleaseHandler = memoizeAsync(async () =>
        (await import("../resources/release/handler.ts")).createReleaseHandler(opened.session),
      );
      configured = { ...opened, getReleaseHandler, own: { reference, version: asString(args.data.version) } };
      return wire.ConfigureResponse.encode({ acceptSecrets: true, supportsPreview: true, supportsAutonaming: true });
    },

    async Invoke(bytes, createCall) {
      const { token, args, preview } = wire.InvokeRequest.decode(bytes);
      const { handleInvoke } = await import("./components.ts");
      const call = { ...createCall(""), isPreview: preview };
      return wire.InvokeResponse.encode({ result: await handleInvoke(token, args, getProvider().session, call) });
    },

    List: {
      streamed: async (bytes, createCall) =>
        (await import("./list.ts")).listResources(bytes, getProvider().session.cluster, createCall("").signal),
    },

    Construct: async (bytes, createCall) =>
      (await import("./components.ts")).constructComponent(bytes, getProvider(), createCall),
  };
}
