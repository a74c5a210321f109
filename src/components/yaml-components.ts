import { lstat, readdir } from "node:fs/promises";
import { join, parse, resolve, sep } from "node:path";
import {
  asManifests,
  getObjectsWithKind,
  getRelativeSecretPaths,
  type Manifest,
  parseManifests,
} from "../apply/documents.ts";
import { applyDefaultNamespace } from "../apply/scope.ts";
import type { Call } from "../pulumi/call.ts";
import { getListInput, getRequiredStringInput, getStringInput } from "../pulumi/inputs.ts";
import { parseWithDiskCache } from "../system/parse-cache.ts";
import { formatSourceName, isUrl, readText } from "../system/read-source.ts";
import type { Json } from "../util/json.ts";
import { UNKNOWN } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import type { Component, Invoke } from "./component.ts";

export const loadConfigFile: Component = async ({ inputs, call }) => ({
  manifests: collectManifests([await readFile(getRequiredStringInput(inputs.data, "file"), call)], call),
});

export const loadConfigGroup: Component = async ({ inputs: { data, secrets }, call }) => {
  const files = await Promise.all(getListInput(data, "files").map((entry, index) => readSources(entry, index, call)));
  const text = getStringInput(data, "yaml") ?? "";
  const fromText = text === UNKNOWN ? asManifests(text, "yaml") : parseManifests(text, "yaml");
  const objects = getListInput(data, "objs").flatMap((object, index) =>
    asManifests(object, `objs[${index}]`, getRelativeSecretPaths(secrets, ["objs", index])),
  );
  const secretPaths = getRelativeSecretPaths(secrets, ["yaml"]);
  const manifests = [...fromText.map((manifest) => ({ ...manifest, secrets: secretPaths })), ...objects];
  return { manifests: collectManifests([...files.flat(), { manifests }], call) };
};

/** Decodes the YAML of a version 1 ConfigFile or ConfigGroup. The SDK has already read the files. */
export const invokeYamlDecode: Invoke = async ({ data }, session, call) => {
  const manifests = parseManifests(getStringInput(data, "text") ?? "", "the YAML of a ConfigFile or ConfigGroup");
  const objects = getObjectsWithKind(manifests, call);
  const namespace = getStringInput(data, "defaultNamespace");
  return namespace ? applyDefaultNamespace(objects, namespace, session) : objects;
};

interface ManifestSource {
  manifests: Manifest[];
  /** The file name if the file has zero bytes, as after a failed export. */
  emptyFile?: string;
}

/** Concatenates the manifests of `sources`. As in kubectl, an empty file is an error only if there are no manifests. */
function collectManifests(sources: readonly ManifestSource[], { report }: Call): Manifest[] {
  const manifests = sources.flatMap((source) => source.manifests);
  for (const { emptyFile } of sources) {
    if (emptyFile === undefined) continue;
    const summary = `the file ${emptyFile} is empty.`;
    const hint = "Check what writes it. If it is meant to hold no objects, put a comment in it.";
    if (manifests.length === 0) throw new ProviderError(summary, { code: "InvalidManifest", hint });
    report.warn("InvalidManifest", `${summary} ${hint}`);
  }
  return manifests;
}

async function readSources(entry: Json, index: number, call: Call): Promise<ManifestSource[]> {
  if (entry === UNKNOWN) return [{ manifests: asManifests(entry, "files") }];
  if (typeof entry !== "string" || entry === "") {
    const hint = "Correct it in the program.";
    throw new ProviderError(`files[${index}] is not a path, a pattern or a URL.`, { code: "InvalidInput", hint });
  }
  const sources: ManifestSource[] = [];
  // One at a time, since a pattern may match more files than a process can hold open.
  for (const location of !isUrl(entry) && isGlob(entry) ? await expandGlob(entry) : [entry]) {
    sources.push(await readFile(location, call));
  }
  return sources;
}

async function readFile(location: string, call: Call): Promise<ManifestSource> {
  const source = formatSourceName(location);
  const text = await readText(location, call.signal);
  const manifests = parseManifests(text, source, parseWithDiskCache);
  if (!isUrl(location)) return text === "" ? { manifests, emptyFile: source } : { manifests };
  if (manifests.length > 0) return { manifests: manifests.map((manifest) => ({ ...manifest, isThirdParty: true })) };
  const hint = "Check the URL, or remove it to delete its objects.";
  throw new ProviderError(`${source} returned no objects.`, { code: "InvalidManifest", hint });
}

const IS_WINDOWS = sep === "\\";

function isGlob(pattern: string): boolean {
  return (IS_WINDOWS ? /[*?[]/ : /(?<!\\)[*?[]/).test(pattern);
}

/**
 * Returns the sorted paths that match `pattern` by Go's rules: `*` matches a leading dot, `**` equals `*`, and braces
 * are literal. With other rules, switching providers would add or delete objects.
 */
export async function expandGlob(pattern: string): Promise<string[]> {
  /** Throws unless `cause` means that the path does not exist. An unreadable directory is not an empty one. */
  const ignoreMissing = (cause: NodeJS.ErrnoException): undefined => {
    if (cause.code === "ENOENT" || cause.code === "ENOTDIR") return undefined;
    const summary = `the pattern ${pattern} cannot be expanded: ${cause.message}`;
    throw new ProviderError(summary, { code: "FileSystemError", hint: "Check the permissions.", cause });
  };
  const { root } = parse(pattern);
  let paths = [root];
  for (const segment of pattern.slice(root.length).split(IS_WINDOWS ? /[\\/]/ : "/")) {
    const matcher = isGlob(segment) ? compileSegment(segment, pattern) : undefined;
    const expandSegment = async (path: string): Promise<string[]> => {
      if (!matcher) return [join(path, segment.replace(/\\(.)/g, "$1"))];
      const names = await readdir(path || ".").catch(ignoreMissing);
      return (names ?? []).filter((name) => matcher.test(name)).map((name) => join(path, name));
    };
    paths = (await Promise.all(paths.map(expandSegment))).flat();
  }
  const stats = await Promise.all(paths.map((path) => lstat(path).catch(ignoreMissing)));
  const matches = paths.filter((_, index) => stats[index]).sort();
  if (matches.length > 0) return matches;
  // An empty result would delete the objects of files that were only moved.
  const hint = `Correct it, or remove it if its files were deleted. It starts at ${resolve(root)}, and ** matches one directory level.`;
  throw new ProviderError(`the pattern ${pattern} matches no file.`, { code: "InvalidInput", hint });
}

function compileSegment(segment: string, pattern: string): RegExp {
  const quote = (character: string): string => `\\u{${[...character].at(-1)?.codePointAt(0)?.toString(16)}}`;
  const source = segment.replace(
    /\*+|\[(\^?)((?:\\.|[^\]\\])+)\]|\\?./gsu,
    (token, negation: string, members?: string) => {
      if (members) return `[${negation}${members.replace(/\\.|[^-]/gsu, quote)}]`;
      return token.startsWith("*") ? ".*" : token === "?" ? "." : token === "[" ? token : quote(token);
    },
  );
  try {
    return new RegExp(`^${source}$`, "su");
  } catch (cause) {
    const hint = "Close each [, or write it as [[].";
    throw new ProviderError(`the pattern ${pattern} is malformed.`, { code: "InvalidInput", hint, cause });
  }
}
