import { getAnnotation, getObjectRef } from "../kinds/object.ts";
import { parseWithDiskCache } from "../system/parse-cache.ts";
import { isObject, type Json, type JsonObject } from "../util/json.ts";
import { UNKNOWN } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import { parseYaml } from "../yaml/read.ts";
import { isInCrds, type RenderedObject } from "./chart.ts";

export const RESOURCE_POLICY_ANNOTATION = "helm.sh/resource-policy";
const CRD_SCHEMA = /^( *)openAPIV3Schema: *\r?\n(?:\1 [^\n]*\n|[ \r]*\n)*/gm;
/** Keeps the lookup linear for a template that renders thousands of documents of the same length. */
const MAX_CACHE_BUCKET_SIZE = 8;
const SECTION_HEADER = /^---\n# Source: (.*)\n?/;

const sectionsByObject = new WeakMap<JsonObject, string>();

/** Splits `manifest` before each `# Source:` comment. A section is one document, or one file of `crds/`. */
export function splitSections(manifest: string): string[] {
  return manifest.split(/^(?=---\n# Source: )/m);
}

/**
 * Returns a caching parser of sections, because the renders of a chart have most sections in common. Its `parseCrds`
 * argument parses a file of `crds/`.
 */
export function createSectionParser(): (section: string, parseCrds: typeof parseYaml) => RenderedObject[] {
  const cache = new Map<string, { section: string; objects: RenderedObject[] }[]>();
  return (section, parseCrds) => {
    const source = SECTION_HEADER.exec(section)?.[1] ?? "";
    const bucket = cache.getOrInsert(`${source}\0${section.length}`, []);
    const cached = bucket.find((entry) => entry.section === section);
    if (cached) return cached.objects;
    const name = source ? `the output of ${source}` : "the post-renderer's output";
    const isCrdFile = isInCrds(source.slice(source.indexOf("/") + 1));
    const objects = (isCrdFile ? parseCrds : parseYaml)(section, name).map((object): RenderedObject => {
      if (!isObject(object)) {
        throw new ProviderError(`${name} contains a document that is not a Kubernetes object.`, {
          code: "InvalidManifest",
          hint: "Each document must be a map with apiVersion, kind and metadata.",
        });
      }
      const origin = isCrdFile ? "crds" : source && getHookEvents(object).length > 0 ? "hook" : "template";
      return { object, source, origin };
    });
    if (objects.length === 1 && objects[0]) sectionsByObject.set(objects[0].object, section);
    if (bucket.push({ section, objects }) > MAX_CACHE_BUCKET_SIZE) bucket.shift();
    return objects;
  };
}

/** Returns the YAML document that a section parser parsed as `object`, or `undefined` if `object` is a changed copy. */
export function getRenderedText(object: JsonObject): string | undefined {
  const text = sectionsByObject.get(object)?.replace(SECTION_HEADER, "");
  return text === undefined || /^\uFEFF?---/m.test(text) ? undefined : text;
}

/** Parses a file of `crds/` through the disk cache. It may be megabytes, and as it is no template it has no secret. */
export function parseCrdFile(content: string, source: string): Json[] {
  return parseWithDiskCache(content, () => parseYaml(content, source));
}

/** Parses enough of a file of `crds/` to find the kinds that it defines. The schemas may be missing or truncated. */
export function parseCrdFileWithoutSchemas(content: string, source: string): Json[] {
  try {
    return parseYaml(content.replace(CRD_SCHEMA, "$1openAPIV3Schema:\n"), source);
  } catch {
    // A removed schema may have contained an anchor. A real syntax error is reported with its original line number.
    return parseCrdFile(content, source);
  }
}

/** Whether `object` can be read by name: its reference has no unknown, and it does not use `generateName`. */
export function hasKnownName(object: JsonObject): boolean {
  const ref = getObjectRef(object);
  return ref.name !== "" && !Object.values(ref).includes(UNKNOWN);
}

/** Returns the events for which `object` is a hook, such as `pre-install`. */
export function getHookEvents(object: JsonObject): string[] {
  return getListAnnotation(object, "helm.sh/hook");
}

/** Whether `object` is a test hook. `test-success` is Helm 2's name for `test`. */
export function isTestHook(object: JsonObject): boolean {
  return getHookEvents(object).some((event) => event === "test" || event === "test-success");
}

/** Returns the normalized resource policy. Helm does not delete an object whose policy is `keep`. */
export function getResourcePolicy(object: JsonObject): string | undefined {
  return getAnnotation(object, RESOURCE_POLICY_ANNOTATION)?.trim().toLowerCase();
}

/** Parses the comma-separated annotation `key` as Helm does. */
export function getListAnnotation(object: JsonObject, key: string): string[] {
  return (getAnnotation(object, key) ?? "").split(",").flatMap((item) => item.trim().toLowerCase() || []);
}
