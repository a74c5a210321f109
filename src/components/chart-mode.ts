import {
  type Capabilities,
  fetchCapabilities,
  fetchRenderModeCapabilities,
  getPreviewCapabilities,
  tryFetchCapabilities,
} from "../helm/capabilities.ts";
import { isInstallOrUpgradeHook } from "../helm/hooks/hook.ts";
import { isTestHook } from "../helm/manifest.ts";
import type { Session } from "../provider/session.ts";
import type { Call } from "../pulumi/call.ts";
import type { JsonObject } from "../util/json.ts";
import { ProviderError } from "../util/provider-error.ts";
import type { ComponentRequest } from "./component.ts";

export const CHART_V3_TYPE = "kubernetes:helm.sh/v3:Chart";

/** The behavior of Charts that differs between deploying to a cluster and render mode. */
export interface ChartMode {
  fetchV3Capabilities(session: Session, call: Call, overrides: Capabilities): Promise<Capabilities>;
  fetchV4Capabilities(request: ComponentRequest): Promise<Capabilities>;
  /** Whether `includeHooks` selects `hook`. */
  includesHook(hook: JsonObject): boolean;
  /** If false, the selected hooks are ordinary children. */
  runsHooks: boolean;
}

const RENDER_MODE: ChartMode = {
  fetchV3Capabilities: fetchRenderModeCapabilities,
  fetchV4Capabilities: ({ session, call }) => fetchRenderModeCapabilities(session, call),
  includesHook: (hook) => !isTestHook(hook),
  runsHooks: false,
};

const CLUSTER_MODE: ChartMode = {
  async fetchV3Capabilities(session, call, overrides) {
    const capabilities = await tryFetchCapabilities(session, call, overrides);
    if (!capabilities) blockWritesOnceReachable(session);
    return capabilities ?? overrides;
  },
  fetchV4Capabilities: ({ session, preview }) =>
    (preview ? getPreviewCapabilities : fetchCapabilities)(session.cluster),
  includesHook: isInstallOrUpgradeHook,
  runsHooks: true,
};

export function getChartMode({ settings }: Session): ChartMode {
  return settings.renderYamlToDirectory === undefined ? CLUSTER_MODE : RENDER_MODE;
}

/** A render without the cluster's capabilities may lack deployed objects, which must not be deleted for that reason. */
function blockWritesOnceReachable({ cluster, children }: Session): void {
  children.registerByParentType([CHART_V3_TYPE], {
    async beforeWrite() {
      if (!(await cluster.getServerVersion().catch(() => undefined))) return;
      throw new ProviderError("not written, because its chart was rendered while the cluster was unreachable.", {
        code: "WriteBlocked",
        hint: "The cluster is reachable now. Run `pulumi up` again.",
      });
    },
  });
}
