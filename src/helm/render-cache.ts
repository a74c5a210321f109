// Caches the render of a chart that depends only on the chart, its values, the render options and Helm itself.

import { realpathSync, statSync } from "node:fs";
import { basename } from "node:path";
import which from "which";
import { isSecret } from "../kinds/config-maps-and-secrets.ts";
import { redactor } from "../secrets/secret-set.ts";
import { getCacheEntryPath, readCacheEntry, writeCacheEntry } from "../system/disk-cache.ts";
import { getConfiguredProgram } from "../system/installation.ts";
import { hasEntry, type JsonObject, stringifyCanonically } from "../util/json.ts";
import { type LocalChart, listTemplateTexts, type Render, type RenderedObject } from "./chart.ts";
import { computeChartDigest, readChartFiles } from "./chart-files.ts";
import { mayGenerateValues } from "./generated-values/preserve.ts";
import { createCallReplacer } from "./generated-values/stubs.ts";
import type { Values } from "./values.ts";

/** These read the clock or the time zone for some arguments, even in a chart that never calls `now`. */
const CLOCK_FUNCTIONS = ["ago", "date", "dateInZone", "date_in_zone", "durationRound", "htmlDate", "htmlDateInZone"];
/** A smaller `helm` is a version manager's shim, which stays the same when the version changes. */
const MIN_HELM_BYTES = 10_000_000;

const withoutClockCalls = createCallReplacer(new Map(CLOCK_FUNCTIONS.map((name) => [name, { name: "" }])));

/**
 * Returns `render` with a disk cache for the render of `chart` with `values`. `options` are all its other inputs.
 * A render is not cached if it has a `lookup`, a generated value, a secret value or a Secret.
 */
export function withRenderCache(render: Render, chart: LocalChart, values: Values, options: object): Render {
  const hasSecretValues = values.secrets.length > 0 || Boolean(values.secretCollections?.length);
  if (hasSecretValues || redactor.occursIn(JSON.stringify(options))) return render;
  return async (path, data, mode) => {
    const helm = path === chart.path && data === values.data && !mode.lookup ? getHelmIdentity() : undefined;
    if (!helm) return render(path, data, mode);
    const file = getCacheEntryPath(stringifyCanonically([helm, chart.digest, data, options, mode]));
    const cached = readCacheEntry(file);
    if (cached) return cached as unknown as RenderedObject[];
    const objects = await render(path, data, mode);
    const isCacheable = !objects.some(containsSecret) && isDeterministic(chart, data) && (await isUnmodified(chart));
    if (isCacheable) writeCacheEntry(file, objects);
    return objects;
  };
}

/** Identifies the build of Helm without starting it. Returns `undefined` if the file on PATH is not Helm itself. */
function getHelmIdentity(): string | undefined {
  const program = which.sync(getConfiguredProgram("helm") ?? "helm", { nothrow: true });
  if (!program) return undefined;
  const path = realpathSync(program);
  const { size, ctimeMs } = statSync(path);
  return basename(path).startsWith("helm") && size >= MIN_HELM_BYTES ? `${path} ${size} ${ctimeMs}` : undefined;
}

function isDeterministic(chart: LocalChart, values: JsonObject): boolean {
  if (mayGenerateValues(chart, values)) return false;
  return [...listTemplateTexts(chart), JSON.stringify(values)].every((text) => withoutClockCalls(text) === text);
}

/** A List may hold a Secret too. */
function containsSecret({ object }: RenderedObject): boolean {
  return isSecret(object) || hasEntry(object.items ?? null, (value, key) => key === "kind" && value === "Secret");
}

/** Whether the files that Helm has just read are still those of `chart.digest`. */
async function isUnmodified({ path, digest }: LocalChart): Promise<boolean> {
  return computeChartDigest(await readChartFiles(path)) === digest;
}
