import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { encodeParameter } from "../../plugin/package-schema/crd-definitions.ts";
import { Extension } from "../../plugin/package-schema/extension.ts";
import { listRenamedFields } from "../../plugin/package-schema/extension-package.ts";
import { IS_STANDALONE } from "../../system/installation.ts";
import { ignoreProviderError, ProviderError } from "../../util/provider-error.ts";
import { type CommandResult, EXIT_CODE } from "../output.ts";
import { createSetupError, findProject, getProjectPlugins, type Project, requireProject } from "../project.ts";
import { formatResolvedProvider, resolveProvider } from "../resolve-provider.ts";
import { installForUser, uninstallForUser } from "./for-user.ts";
import { installInProject, uninstallFromProject } from "./in-project.ts";

const SDK_SOURCE_GLOB = "*/**/*.{ts,js,py,go,cs,java,yaml}";
/** Every SDK embeds its package's parameter in base64. Those that Evenkeel generates start with the same 45 bytes. */
const PARAMETER_PREFIX = Buffer.from(encodeParameter({})).toString("base64", 0, 45);
const PARAMETER_PATTERN = new RegExp(`${RegExp.escape(PARAMETER_PREFIX)}[A-Za-z\\d+/=]*`);

/** Implements `evenkeel install`. */
export async function runInstall({ user, from }: { user?: boolean; from?: string }): Promise<CommandResult> {
  if (from !== undefined && !IS_STANDALONE) {
    throw createSetupError(
      "--from pins a release, but this Evenkeel is the npm package.",
      "Omit it to install a copy.",
    );
  }
  if (user) return buildResult(await installForUser(), undefined, true);
  return buildResult(await installInProject(requireProject("."), from), findProject("."), true);
}

/** Implements `evenkeel uninstall`. `force` skips the check for typed packages that the Go provider cannot use. */
export async function runUninstall({ user, force }: { user?: boolean; force?: boolean }): Promise<CommandResult> {
  if (user) {
    // A project that lists a provider does not use the user's. A malformed one must not block this command.
    const project = await Promise.try(findProject, ".").catch(ignoreProviderError);
    if (!force && project && getProjectPlugins(project).length === 0) assertNoRenamedFields(project);
    return buildResult(await uninstallForUser(), undefined, false);
  }
  const project = requireProject(".");
  if (!force) assertNoRenamedFields(project);
  return buildResult(await uninstallFromProject(project), findProject("."), false);
}

/** Reports `actions` and the provider that the engine now starts, because another one may take precedence. */
function buildResult(actions: string[], project: Project | undefined, isInstall: boolean): CommandResult {
  const provider = resolveProvider(project);
  const isEffective = isInstall ? provider.evenkeel !== undefined : !provider.evenkeel && !provider.cachedSdkVersions;
  const hints = isInstall && !isEffective && provider.obstacle ? [provider.obstacle] : [];
  const description = isInstall && isEffective ? `Evenkeel ${provider.evenkeel}` : formatResolvedProvider(provider);
  return {
    exitCode: isEffective ? EXIT_CODE.success : EXIT_CODE.checkFailed,
    text: [...actions, `Pulumi ${isEffective ? "now" : "still"} starts ${description}.`, ...hints].join("\n"),
    json: { done: actions, provider },
  };
}

/** Throws if an SDK in `sdks/` renames a field. The Go provider would send the SDK's name to the API server. */
function assertNoRenamedFields({ root }: Project): void {
  const details = globSync(SDK_SOURCE_GLOB, {
    cwd: join(root, "sdks"),
    exclude: ["**/node_modules"],
    withFileTypes: true,
  })
    .filter((entry) => entry.isFile())
    .flatMap((file) => formatRenamedFields(join(file.parentPath, file.name)));
  if (details.length === 0) return;
  const summary = "a typed package in sdks/ renames fields, and the Go provider does not restore their names.";
  const hint =
    "Nothing was changed. Rewrite each resource that uses one of them as a CustomResource with the CRD's field " +
    "names and an alias to its old type, and deploy that. Then, or if none does, run this again with --force.";
  throw new ProviderError(summary, { code: "InvalidPackage", details: [...new Set(details)], hint });
}

function formatRenamedFields(sourceFile: string): string[] {
  const [parameter] = PARAMETER_PATTERN.exec(readFileSync(sourceFile, "utf8")) ?? [];
  if (parameter === undefined) return [];
  try {
    const fields = listRenamedFields(new Extension(sourceFile, "", Buffer.from(parameter, "base64")));
    return fields.map(({ type, serverName, sdkName }) => `${type}: ${serverName} is ${sdkName} in the SDK`);
  } catch (error) {
    return ignoreProviderError(error) ?? [`${sourceFile}: its types cannot be read, and may include such fields`];
  }
}
