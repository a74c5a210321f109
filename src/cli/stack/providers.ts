// Gives the `evenkeel` command the cluster access of each Kubernetes provider in a stack's state.
import { readSettings } from "../../plugin/configuration.ts";
import { openSession } from "../../plugin/open-session.ts";
import type { Session } from "../../provider/session.ts";
import type { Call } from "../../pulumi/call.ts";
import { asObject } from "../../util/json.ts";
import { getAt } from "../../util/path.ts";
import type { StackResource } from "./state.ts";

/** These affect only writes. */
const ENGINE_FEATURES = { engineUpdatesImports: true, engineToleratesMissingPaths: true };

/** A Kubernetes provider, and the objects, Patches and Releases that it manages. */
export interface StackProvider {
  resources: StackResource[];
  /** Whether it writes YAML files instead of objects. */
  isRenderMode: boolean;
  /** Returns the provider's session. Every call rejects with the same error if the cluster cannot be reached. */
  connect(): Promise<Session>;
}

/** Returns the Kubernetes providers among `resources`. `kubeconfig` replaces the one in each provider's settings. */
export function listProviders(resources: readonly StackResource[], kubeconfig?: string): StackProvider[] {
  const managed = Map.groupBy(
    resources.filter(({ isManaged }) => isManaged),
    ({ provider }) => provider,
  );
  return resources
    .filter(({ type }) => type === "pulumi:providers:kubernetes")
    .map(({ urn, id, inputs: { data } }) => {
      const mappedEnv = getMappedEnvironment(asObject(getAt(data, "__internal", "envVarMappings")));
      const selected = kubeconfig ?? data.kubeconfig ?? mappedEnv.KUBECONFIG;
      const config = selected === undefined ? data : { ...data, kubeconfig: selected };
      const settings = readSettings(config, { ...process.env, ...mappedEnv });
      const openConnectedSession = async (): Promise<Session> => {
        const { session } = await openSession(settings, ENGINE_FEATURES);
        await session.cluster.getIdentity();
        return session;
      };
      let session: Promise<Session> | undefined;
      return {
        resources: managed.get(`${urn}::${id}`) ?? [],
        isRenderMode: settings.renderYamlToDirectory !== undefined,
        connect: () => (session ??= openConnectedSession()),
      };
    });
}

/** Returns the variables that the resource option `envVarMappings`, a map from source to target names, sets. */
function getMappedEnvironment(mappings: object): NodeJS.ProcessEnv {
  const entries = Object.entries(mappings).map(([source, target]) => [target, process.env[source]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** Returns the context in which the provider's code reads the resource `urn`. Its log messages are discarded. */
export function createSilentCall(urn: string): Call {
  const discard = (): void => {};
  const report = {
    status: discard,
    info: discard,
    warn: discard,
    infoOnce: discard,
    warnOnce: discard,
    debug: discard,
  };
  return { urn, report, signal: new AbortController().signal };
}
