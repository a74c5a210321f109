import { formatHook } from "../helm/hooks/hook.ts";
import { getHookEvents } from "../helm/manifest.ts";
import type { JsonObject } from "../util/json.ts";
import { formatMessage } from "../util/provider-error.ts";
import type { ComponentRequest } from "./component.ts";

/**
 * Warns of the skipped `hooks` when one of the children `urns` is created or updated, which is when Helm would run
 * them. A chart without children always warns. Dispose the result once the children are registered.
 */
export function reportSkippedHooksOnChange(
  hooks: readonly JsonObject[],
  urns: readonly string[],
  { inputs, session, call }: ComponentRequest,
): Disposable | undefined {
  if (hooks.length === 0 || session.settings.suppressHelmHookWarnings) return undefined;
  const lines = hooks.map((hook) => `${formatHook(hook)} (${getHookEvents(hook).join(", ")})`);
  const hint =
    inputs.data.includeHooks === true
      ? "A Chart runs only install and upgrade hooks; a Release runs these too."
      : "Set includeHooks: true to run the install and upgrade hooks.";
  const footer = `${hint} The provider's suppressHelmHookWarnings hides this warning.`;
  const message = formatMessage("these hooks of the chart are skipped:", ...lines, footer);
  // The reporter drops a repeated warning.
  const logWarning = (): void => call.report.warn("Hook", message);
  if (urns.length === 0) logWarning();
  return session.children.register(urns, { onPreviewWrite: logWarning, beforeWrite: async () => logWarning() });
}
