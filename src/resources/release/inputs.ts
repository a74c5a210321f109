import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { type ChartFiles, type LocalChart, templatesContain } from "../../helm/chart.ts";
import { computeChartDigest } from "../../helm/chart-files.ts";
import { locateChart } from "../../helm/locate.ts";
import { readChartSource, SOURCE_INPUTS } from "../../helm/source.ts";
import { mergeValues, readValueFiles } from "../../helm/values.ts";
import type { Session } from "../../provider/session.ts";
import type { Call } from "../../pulumi/call.ts";
import { assertKnownInputs, getNamesOfType, NESTED_INPUTS, RELEASE_INPUTS } from "../../pulumi/inputs.ts";
import type { CheckRequest } from "../../pulumi/resource.ts";
import { asString, isObject, type Json, type JsonObject } from "../../util/json.ts";
import { formatPath, getAt, type Path } from "../../util/path.ts";
import { hasUnknown, type Properties, UNKNOWN } from "../../util/properties.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { parseUrn } from "../../util/urn.ts";
import { snapshotValueFiles } from "./value-files.ts";

export const DEFAULT_TIMEOUT_SECONDS = 300;
/** Replaces the checksum after a refresh has found a revision that this stack did not deploy. */
export const EXTERNAL_CHANGE_CHECKSUM = "changed outside Pulumi";

const BOOLEAN_INPUTS = getNamesOfType(RELEASE_INPUTS, "boolean");
const STRING_INPUTS = getNamesOfType(RELEASE_INPUTS, "string");
const REPOSITORY_OPTIONS = Object.keys(NESTED_INPUTS["helm.sh/v3:RepositoryOpts"] ?? {});
/** The SDKs send `compat`. For `ignoreChanges`, the engine may copy the other two from old inputs. */
const ACCEPTED_INPUTS = { ...RELEASE_INPUTS, compat: "string", checksum: "string", status: "any" };

const RELEASE_NAME = /^(?=.{1,53}$)[a-z\d]([-a-z\d]*[a-z\d])?(\.[a-z\d]([-a-z\d]*[a-z\d])?)*$/;
const URL_WITH_CREDENTIALS = /^[^/]+\/\/[^/]*@/;
const READ_BY_HELM = /^(charts\/[^/]+\/)*(templates\/|crds\/|(Chart|values|requirements)\.yaml$|values\.schema\.json$)/;
/** `helm dependency update` writes a timestamp into the lock file, and no template can read it. */
const LOCK_FILE = /^(charts\/[^/]+\/)*(Chart|requirements)\.lock$/;

/** Returns the `inputs` that Check stores, in the Go provider's canonical form. It diffs any other form as a change. */
export function withDefaults(inputs: JsonObject): JsonObject {
  const { values, timeout, skipAwait, maxHistory = null, repositoryOpts: options } = inputs;
  const data: JsonObject = { values: values ?? {} };
  for (const key of BOOLEAN_INPUTS) data[key] = inputs[key] ?? false;
  for (const key of STRING_INPUTS) data[key] = inputs[key] ?? "";
  data.timeout = timeout ?? (skipAwait === UNKNOWN ? UNKNOWN : skipAwait ? 0 : DEFAULT_TIMEOUT_SECONDS);
  if (data.verify === true) data.keyring ||= join(homedir(), ".gnupg", "pubring.gpg");
  if (maxHistory !== null) data.maxHistory = maxHistory;
  if (isObject(options)) {
    data.repositoryOpts = Object.fromEntries(REPOSITORY_OPTIONS.map((key) => [key, options[key] ?? ""]));
  } else if (options) data.repositoryOpts = options;
  return data;
}

/** Validates and normalizes the inputs, and loads their chart. `chart` is undefined while its source is unknown. */
export async function checkInputs(
  { inputs, oldInputs }: CheckRequest,
  session: Session,
  call: Call,
): Promise<{ inputs: Properties; chart: LocalChart | undefined }> {
  assertKnownInputs(inputs.data, ACCEPTED_INPUTS);
  const data = withDefaults(inputs.data);
  validateTypes(data);
  data.name ||= asString(oldInputs?.data.name) || `${parseUrn(call.urn).name}-${randomBytes(4).toString("hex")}`;
  if (data.name !== UNKNOWN) validateReleaseName(String(data.name));
  data.namespace ||= await session.getDefaultNamespace();
  if (data.allowNullValues === true)
    call.report.warn("Deprecated", "allowNullValues has no effect, since nulls are always kept.");

  const files = readValueFiles(inputs, call.signal);
  const [chart, values] = await Promise.all([
    SOURCE_INPUTS.some((key) => hasUnknown(data[key])) ? undefined : loadChart(data, session, call),
    mergeValues(inputs, call.signal, files),
  ]);
  data.values = values.isIncomplete ? UNKNOWN : values.data;
  data.version = chart?.metadata.version ?? (data.version || UNKNOWN);
  // The Go provider once had an input with this name, and still ignores it.
  data.checksum = chart ? computeReleaseChecksum(chart.files, values.data, String(data.postrender)) : UNKNOWN;
  const secrets = [...inputs.secrets, ...values.secrets.map((path) => ["values", ...path]), ...findCredentials(data)];
  const snapshot = snapshotValueFiles(inputs, await files, values.secrets);
  return { inputs: { data: { ...data, ...snapshot.data }, secrets: [...secrets, ...snapshot.secrets] }, chart };
}

export async function loadChart(inputs: JsonObject, session: Session, { signal }: Call): Promise<LocalChart> {
  return locateChart(await readChartSource(inputs, signal), { settings: session.settings.helm, signal });
}

/** Hashes the `files` that can affect the deployed objects, and the `postrender` script if its path is relative. */
export function computeReleaseChecksum(files: ChartFiles, values: JsonObject, postrender: string): string {
  const helmFiles = new Map([...files].filter(([name]) => READ_BY_HELM.test(name)));
  const readsFiles = templatesContain({ files: helmFiles }, values, "Files");
  const hashedFiles = readsFiles ? new Map([...files].filter(([name]) => !LOCK_FILE.test(name))) : helmFiles;
  const isProjectScript = /[/\\]/.test(postrender) && !isAbsolute(postrender) && existsSync(postrender);
  if (isProjectScript) hashedFiles.set("", readFileSync(postrender));
  return `sha256:${computeChartDigest(hashedFiles)}`;
}

/** Returns whether `name` has the form of the release name that Check generates for the resource `urn`. */
export function isAutonameOf(name: string, urn: string): boolean {
  return name.replace(/-[\da-f]{8}$/, "-") === `${parseUrn(urn).name}-`;
}

export function validateReleaseName(name: string): void {
  if (RELEASE_NAME.test(name)) return;
  throw new ProviderError(`${JSON.stringify(name)} is not a valid Helm release name.`, {
    code: "InvalidInput",
    hint: 'Set name to at most 53 lower-case letters, digits, "-" and ".", with a letter or a digit at each end.',
  });
}

function findCredentials(inputs: JsonObject): Path[] {
  const hasCredentials = (path: Path): boolean => URL_WITH_CREDENTIALS.test(String(getAt(inputs, ...path)));
  const paths = [["chart"], ["repositoryOpts", "repo"]].filter(hasCredentials);
  return getAt(inputs, "repositoryOpts", "password") ? [...paths, ["repositoryOpts", "password"]] : paths;
}

function validateTypes(inputs: JsonObject): void {
  const assertType = (path: Path, expected: string, isValid: (value: Json) => boolean): void => {
    const value = getAt(inputs, ...path);
    if (value === undefined || value === UNKNOWN || isValid(value)) return;
    const hint = "Correct it in the program.";
    throw new ProviderError(`${formatPath(path)} must be ${expected}.`, { code: "InvalidInput", hint });
  };
  const isString = (value: Json): boolean => typeof value === "string";
  const isCount = (value: Json): boolean => Number.isSafeInteger(value) && Number(value) >= 0;
  for (const key of BOOLEAN_INPUTS) assertType([key], "true or false", (value) => typeof value === "boolean");
  for (const key of STRING_INPUTS) assertType([key], "a string", isString);
  for (const key of ["timeout", "maxHistory"]) assertType([key], "a non-negative integer", isCount);
  assertType(["repositoryOpts"], "a map", isObject);
  for (const key of REPOSITORY_OPTIONS) assertType(["repositoryOpts", key], "a string", isString);
}
