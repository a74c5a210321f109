import { describeUnknownRelease, parseKubernetesVersion } from "../../kinds/lifecycle.ts";
import { CRD_GROUP_KIND, formatObjectRef, getGroupKind, getObjectRef } from "../../kinds/object.ts";
import { type AccessSettings, type Cluster, openCluster } from "../../kube/cluster.ts";
import { readSettings } from "../../plugin/configuration.ts";
import { redactor } from "../../secrets/secret-set.ts";
import { pluralize } from "../../util/format.ts";
import type { JsonObject } from "../../util/json.ts";
import { formatPath } from "../../util/path.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { type CommandResult, colorize, EXIT_CODE, showProgress } from "../output.ts";
import { readManifestFile } from "./read-file.ts";
import { createInputError, type Diagnostic, findSources, type Source, type SourceContent } from "./sources.ts";
import { Validator } from "./validate.ts";

interface CheckOptions extends Pick<AccessSettings, "kubeconfig" | "context"> {
  offline?: boolean;
  crds?: string[];
  values?: string[];
  kubernetesVersion?: string;
}

const SEVERITY_COLORS = { error: "red", warning: "yellow", generated: "cyan" } as const;

/** Implements `evenkeel check`: validates the manifests and charts at `paths`. */
export async function runCheck(paths: string[], options: CheckOptions): Promise<CommandResult> {
  const minor = options.kubernetesVersion === undefined ? undefined : parseKubernetesVersion(options.kubernetesVersion);
  const [sources, crdSources] = [findSources(paths), findSources(options.crds ?? [])];
  const settings = readSettings({ kubeconfig: options.kubeconfig ?? null, context: options.context ?? null });
  const cluster = openCluster(settings.access);
  const server = options.offline ? undefined : await connectToCluster(cluster);
  const values = options.values ? await (await import("./read-chart.ts")).readValues(options.values) : {};
  const readSource = async (source: Source, values: JsonObject): Promise<SourceContent> => {
    showProgress(`Reading ${source.path}`);
    if (source.type === "file") return { objects: await readManifestFile(source), diagnostics: [] };
    return (await import("./read-chart.ts")).readChart(source.path, values, cluster, { isOffline: !server, minor });
  };

  const crds: JsonObject[] = [];
  for (const source of crdSources) crds.push(...filterCrds(await readSource(source, {})));
  if (options.crds && crds.length === 0) throw createInputError("--crds names no CRD.", "Check its paths.");
  const contents: SourceContent[] = [];
  for (const source of sources) {
    contents.push(await readSource(source, values).catch((error) => toErrorContent(source.path, error)));
  }

  const validator = new Validator(server ? cluster : undefined, [...crds, ...contents.flatMap(filterCrds)], minor);
  const reportedMessages = new Set<string>();
  for (const { objects, diagnostics } of contents) {
    for (const { object, file, getLine } of objects) {
      showProgress(`Checking ${file}`);
      for (const [severity, path, message] of await validator.validate(object, settings)) {
        // A warning about a whole kind is reported once.
        if (severity === "warning" && path.length === 0 && reportedMessages.has(message)) continue;
        reportedMessages.add(message);
        const [name, field] = [formatObjectRef(getObjectRef(object)).trim(), formatPath(path) || undefined];
        diagnostics.push({ severity, file, line: await getLine(path), object: name, field, message });
      }
    }
  }
  return buildReport(contents, server, minor, paths);
}

/** Returns the API server's URL. Throws if it is unreachable, because the built-in schemas accept more than it does. */
async function connectToCluster(cluster: Cluster): Promise<string> {
  try {
    const { server } = await cluster.getAddress();
    showProgress(`Connecting to ${server}`);
    await cluster.client.getDiscovery("/api");
    return server;
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    const details = [...error.details, ...(error.hint ? [error.hint] : [])].map((line) => redactor.mask(line));
    const hint = "To check without a cluster, add --offline.";
    throw new ProviderError(redactor.mask(error.summary), { code: error.code, details, hint });
  }
}

function filterCrds({ objects }: SourceContent): JsonObject[] {
  return objects.map(({ object }) => object).filter((object) => getGroupKind(getObjectRef(object)) === CRD_GROUP_KIND);
}

/** Converts an `error` from reading `file` to a diagnostic, so that the other files are still checked. */
function toErrorContent(file: string, error: unknown): SourceContent {
  if (!(error instanceof ProviderError) || error.code === "ProgramNotFound") throw error;
  const line = "line" in error ? Number(error.line) : undefined;
  // The report prints the location, so the message need not repeat it.
  const location = line ? `${file}, line ${line}: ` : `${file}: `;
  const message = error.message.startsWith(location) ? error.message.slice(location.length) : error.message;
  return { objects: [], diagnostics: [{ severity: "error", file, line, message }] };
}

function buildReport(
  contents: SourceContent[],
  server: string | undefined,
  minor: number | undefined,
  paths: string[],
): CommandResult {
  const findings = contents.flatMap(({ diagnostics }) => diagnostics.toSorted(compareLocations));
  const objectCount = contents.reduce((sum, { objects }) => sum + objects.length, 0);
  if (objectCount === 0 && findings.length === 0) {
    const hint = "In a directory, the .yaml, .yml and .json files with an apiVersion or a kind are checked.";
    throw createInputError(`there is no Kubernetes object in ${paths.join(", ")}.`, hint);
  }
  const lines = findings.map(({ file, line, severity, object, message }) => {
    const parts = [line ? `${file}:${line}` : file, colorize(SEVERITY_COLORS[severity], severity), object, message];
    return parts.filter(Boolean).join(": ");
  });
  const { error = [], warning = [], generated } = Object.groupBy(findings, ({ severity }) => severity);
  const totals = [pluralize(error.length, "error"), pluralize(warning.length, "warning")];
  if (generated) totals.push(pluralize(generated.length, "generated value"));
  const notice = minor && describeUnknownRelease(minor);
  if (notice) lines.push(notice);
  const mode = server ? `against ${server}` : "offline";
  const target = minor ? `${mode} for Kubernetes 1.${minor}` : mode;
  lines.push(`Checked ${pluralize(objectCount, "object")} ${target}: ${totals.join(", ")}.`);
  const json = {
    server: server ?? null,
    ...(minor && { kubernetesVersion: `1.${minor}` }),
    objects: objectCount,
    errors: error.length,
    warnings: warning.length,
    findings,
  };
  return { exitCode: error.length > 0 ? EXIT_CODE.checkFailed : EXIT_CODE.success, text: lines.join("\n"), json };
}

function compareLocations(a: Diagnostic, b: Diagnostic): number {
  return a.file === b.file ? (a.line ?? 0) - (b.line ?? 0) : a.file < b.file ? -1 : 1;
}
