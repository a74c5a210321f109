import { parse } from "node:path";
import { flattenLists, parseManifests } from "../../apply/documents.ts";
import { CRD_GROUP_KIND, getGroupKind, getObjectRef } from "../../kinds/object.ts";
import { getBuiltInSchema } from "../../schema/built-in.ts";
import { findTypeErrors } from "../../schema/field-errors.ts";
import { getCrdGroupKind, getCrdVersions } from "../../schema/open-api-schema.ts";
import { formatSourceName, readText } from "../../system/read-source.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { asArray, asString, getField, type JsonObject } from "../../util/json.ts";
import { formatPath, getAt } from "../../util/path.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { buildCrdDefinitions, encodeParameter } from "./crd-definitions.ts";
import { Extension } from "./extension.ts";

const USAGE = 'Usage: --extension "name=NAME version=1.0.0 crd-manifest=FILE".';
/** The URL of a file's page on GitHub, which is read as the raw file. */
const GITHUB_FILE_URL = /^https:\/\/(?:www\.)?github\.com\/([^/]+\/[^/]+)\/(?:blob|raw)\/([^?#]*).*/i;

function createPackageError(summary: string, hint: string = USAGE): ProviderError {
  return new ProviderError(summary, { code: "InvalidPackage", hint });
}

/** Returns the package that `args`, the arguments after `pulumi package add kubernetes --extension`, describe. */
export async function readExtension(args: readonly string[], signal: AbortSignal): Promise<Extension> {
  const getValues = (key: string): string[] =>
    args.filter((arg) => arg.startsWith(`${key}=`)).map((arg) => arg.slice(key.length + 1));
  const unknownArg = args.find((arg) => !/^(name|version|crd-manifest)=/.test(arg));
  if (unknownArg !== undefined) {
    throw createPackageError(`${formatSourceName(unknownArg)} is not name=, version= or crd-manifest=.`);
  }
  const locations = getValues("crd-manifest");
  if (!locations[0]) throw createPackageError("The argument crd-manifest is missing.");
  const name = getValues("name").at(-1) || parse(formatSourceName(locations[0])).name;
  if (!/^[a-z][\w-]*$/i.test(name) || ["kubernetes", "pulumi", "input"].includes(name)) {
    const hint =
      "Add name=NAME, with a name of your own that starts with a letter and has only letters, digits, - and _.";
    throw createPackageError(`A package cannot be named ${name}.`, hint);
  }
  const version = getValues("version").at(-1)?.replace(/^v/, "") || "1.0.0";
  if (!/^\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(version)) {
    throw createPackageError(`${version} is not a package version.`, "Use a semantic version, as in version=1.2.0.");
  }

  const crds = (await Promise.all(locations.map((location) => readCrds(location, signal)))).flat();
  // As with kubectl, the last of two CRDs for one kind takes precedence.
  const definitions = buildCrdDefinitions(deduplicateBy(crds, getCrdGroupKind));
  return new Extension(name, version, encodeParameter(definitions), definitions);
}

async function readCrds(location: string, signal: AbortSignal): Promise<JsonObject[]> {
  const sourceName = formatSourceName(location);
  const text = await readText(location.replace(GITHUB_FILE_URL, "https://raw.githubusercontent.com/$1/$2"), signal);
  const manifests = parseManifests(text, sourceName).flatMap(flattenLists);
  const crds = manifests.filter(({ object }) => getGroupKind(getObjectRef(object)) === CRD_GROUP_KIND);
  if (crds.length === 0) {
    const kinds = [...new Set(manifests.flatMap(({ object }) => asString(object.kind) ?? []))].join(", ");
    const hint = "Specify the file with the operator's CRDs, or export them with `kubectl get crd NAME -o yaml`.";
    throw createPackageError(`${sourceName} contains no CustomResourceDefinition${kinds && `, only ${kinds}`}.`, hint);
  }
  for (const { object, source } of crds) {
    const reason = await findCrdError(object);
    const subject = `${source}: the CRD ${getObjectRef(object).name}`.trim();
    if (reason) throw createPackageError(`${subject} is invalid: ${reason}.`, "Correct it, or use a newer release.");
  }
  return crds.map(({ object }) => object);
}

/** Returns the reason why no types can be generated from `crd`, if there is one. */
async function findCrdError(crd: JsonObject): Promise<string | undefined> {
  const schema = crd.apiVersion === "apiextensions.k8s.io/v1" ? await getBuiltInSchema(getObjectRef(crd)) : undefined;
  if (!schema) return `its apiVersion is ${crd.apiVersion}, and Kubernetes serves only apiextensions.k8s.io/v1`;
  const [typeError] = findTypeErrors({ spec: crd.spec ?? null }, schema);
  if (typeError) return `${formatPath(typeError.path)} ${typeError.message}`;
  const getString = (...path: string[]): string => asString(getAt(crd, "spec", ...path)) ?? "";
  if (!/^[a-z\d-]+(\.[a-z\d-]+)+$/.test(getString("group"))) return "spec.group must be a domain name";
  if (!/^[a-z][a-z\d-]*$/i.test(getString("names", "kind"))) return "spec.names.kind must be alphanumeric";
  const served = asArray(getAt(crd, "spec", "versions")).filter((version) => getField(version, "served") === true);
  if (served.length === 0) return "no version in spec.versions has served: true";
  const untyped = served.find((version) => !getCrdVersions(crd).some(({ name }) => name === getField(version, "name")));
  if (!untyped) return undefined;
  return `its version ${getField(untyped, "name") ?? "without a name"} has no schema.openAPIV3Schema`;
}
