import type { Session } from "../../provider/session.ts";
import type { Call } from "../../pulumi/call.ts";
import { PartialFailureError, type ResourceHandler } from "../../pulumi/resource.ts";
import { asString, type Json } from "../../util/json.ts";
import type { Properties } from "../../util/properties.ts";
import { formatMessage, ignoreProviderError } from "../../util/provider-error.ts";
import { withRetainedSecretFields } from "./secret-fields.ts";
import { getStoredFileValues, withStoredFileValues } from "./state.ts";
import { diffValueFiles, getIgnoredFileValues, restoreIgnoredValues } from "./value-files.ts";

/**
 * Creates the handler of `kubernetes:helm.sh/v3:Release`, which keeps state between calls. It resolves the inputs that
 * depend on the stored state (the default namespace and ignored values), then delegates to the handler of the mode.
 */
export async function createReleaseHandler(session: Session): Promise<ResourceHandler> {
  const handler: ResourceHandler =
    session.settings.renderYamlToDirectory === undefined
      ? new (await import("./cluster-handler.ts")).ClusterReleaseHandler(session)
      : new (await import("./render-handler.ts")).RenderReleaseHandler(session);
  /** By URN, because the Check of a replacement gets no old inputs. */
  const storedNamespaces = new Map<string, string | undefined>();
  /** By URN, the `values` input before `valueYamlFiles` is merged into it. */
  const programValues = new Map<string, Json>();

  /** Defaults `namespace` to the stored one. The kubeconfig context's namespace applies only to a new Release. */
  async function withStoredNamespace(inputs: Properties, { urn, report }: Call): Promise<Properties> {
    const namespace = storedNamespaces.get(urn);
    if (!namespace || inputs.data.namespace || session.settings.namespace) return inputs;
    const contextNamespace = await session.cluster.getContextNamespace().catch(ignoreProviderError);
    if (contextNamespace && contextNamespace !== namespace) {
      const summary = `the Release stays in namespace "${namespace}", although the kubeconfig context's is "${contextNamespace}".`;
      const hint = `Set namespace: "${namespace}" to confirm that. To move it, set namespace: "${contextNamespace}", which installs a new release and uninstalls this one.`;
      report.warn("NamespaceRetained", formatMessage(summary, hint));
    }
    return { ...inputs, data: { ...inputs.data, namespace } };
  }

  return {
    create: (request, call) => handler.create(request, call),
    delete: (request, call) => handler.delete(request, call),

    async check(request, call) {
      if (request.oldInputs) storedNamespaces.set(call.urn, asString(request.oldInputs.data.namespace));
      programValues.set(call.urn, request.inputs.data.values ?? {});
      return handler.check({ ...request, inputs: await withStoredNamespace(request.inputs, call) }, call);
    },

    async diff(request, call) {
      // A Release that is replaced along with its dependency gets a Diff, and then only a Check without old inputs.
      storedNamespaces.set(call.urn, asString(request.old.inputs.data.namespace));
      const result = await handler.diff(restoreIgnoredValues(request), call);
      const fileChanges = diffValueFiles(request, result.properties, programValues.get(call.urn));
      return { ...result, properties: [...result.properties, ...fileChanges] };
    },

    async read(old, call) {
      const state = await handler.read(old, call);
      if (!state) return undefined;
      const outputs = withStoredFileValues(state.outputs, getStoredFileValues(old));
      return { ...state, outputs: withRetainedSecretFields(outputs, old) };
    },

    async update(request, call) {
      const fileValues = getIgnoredFileValues(request);
      try {
        return withStoredFileValues(await handler.update(restoreIgnoredValues(request), call), fileValues);
      } catch (error) {
        if (!(error instanceof PartialFailureError)) throw error;
        const outputs = withStoredFileValues(error.state.outputs, fileValues);
        throw new PartialFailureError(error, { ...error.state, outputs });
      }
    },
  };
}
