// Reads a stack's state through `pulumi stack export`, which works with every backend and takes no lock.
import { SECRET, SIGNATURE_KEY } from "../../pulumi/struct.ts";
import { runProcess } from "../../system/subprocess.ts";
import {
  asArray,
  asObject,
  asString,
  hasEntry,
  isObject,
  type Json,
  type JsonObject,
  mapFields,
} from "../../util/json.ts";
import { getAt, type Path, parsePath } from "../../util/path.ts";
import type { Properties } from "../../util/properties.ts";
import { ProviderError } from "../../util/provider-error.ts";
import { PULUMI_INSTALL_HINT } from "../pulumi-cli.ts";

/** A resource in a stack's state, with its secrets in plaintext. */
export interface StackResource {
  urn: string;
  id: string;
  type: string;
  inputs: Properties;
  outputs: Properties;
  /** The `URN::ID` of the resource's provider. A component has none. */
  provider: string | undefined;
  /** False for a component, a resource that the program only reads, and one that awaits deletion after a replacement. */
  isManaged: boolean;
  /** Empty in the state of an older engine, which does not record the option. */
  ignoreChanges: Path[];
  additionalSecretOutputs: Path[];
}

/**
 * Returns the resources of `stack`, or else of the selected stack, of the project in `directory`. `overrides` are
 * environment variables for Pulumi.
 */
export async function exportStack(
  stack: string | undefined,
  directory: string,
  overrides: NodeJS.ProcessEnv = {},
): Promise<StackResource[]> {
  const args = ["stack", "export", "--show-secrets", "--non-interactive", "--color=never"];
  // Pulumi reads any option from the environment, and these would write the secrets to a file or select old state.
  const env = { PULUMI_SKIP_UPDATE_CHECK: "true", PULUMI_OPTION_FILE: undefined, PULUMI_OPTION_VERSION: undefined };
  const options = { cwd: directory, env: { ...overrides, ...env }, installHint: PULUMI_INSTALL_HINT };
  const result = await runProcess("pulumi", stack === undefined ? args : [...args, `--stack=${stack}`], options);
  if (result.exitCode === 0) return parseStackExport(result.stdout);
  throw new ProviderError("Pulumi cannot export the stack's state.", {
    code: "ProgramFailed",
    details: result.stderr.split(/\r?\n/).filter((line) => line.trim() !== ""),
    hint: "Select the stack with --stack. If it has a passphrase, set the environment variable PULUMI_CONFIG_PASSPHRASE.",
  });
}

/** Parses `text`, the output of `pulumi stack export --show-secrets`. */
export function parseStackExport(text: string): StackResource[] {
  return asArray(getAt(parseJson(text), "deployment", "resources"))
    .map(asObject)
    .map((resource) => ({
      urn: String(resource.urn),
      id: asString(resource.id) ?? "",
      type: String(resource.type),
      inputs: unwrapSecrets(asObject(resource.inputs)),
      outputs: unwrapSecrets(asObject(resource.outputs)),
      provider: asString(resource.provider),
      isManaged: resource.custom === true && !resource.external && !resource.delete,
      ignoreChanges: asArray(resource.ignoreChanges).map((path) => parsePath(String(path))),
      additionalSecretOutputs: asArray(resource.additionalSecretOutputs).map((key) => [String(key)]),
    }));
}

/** Like `JSON.parse`, whose error would quote the secrets in `text`. */
function parseJson(text: string): Json {
  try {
    return JSON.parse(text);
  } catch {
    const hint = "Check the output of `pulumi stack export`.";
    throw new ProviderError("the exported state is not valid JSON.", { code: "InvalidState", hint });
  }
}

function unwrapSecrets(exported: JsonObject): Properties {
  const secrets: Path[] = [];
  if (!hasEntry(exported, (_, key) => key === SIGNATURE_KEY)) return { data: exported, secrets };
  const unwrap = (value: Json, path: Path): Json => {
    if (Array.isArray(value)) return value.map((item, index) => unwrap(item, [...path, index]));
    if (!isObject(value)) return value;
    if (value[SIGNATURE_KEY] !== SECRET) return mapFields(value, (item, key) => unwrap(item, [...path, key]));
    secrets.push(path);
    return unwrap(parseJson(asString(value.plaintext) ?? ""), path);
  };
  return { data: asObject(unwrap(exported, [])), secrets };
}
