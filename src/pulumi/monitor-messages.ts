import { struct } from "./struct.ts";
import { bool, bytes, enumeration, map, message, optional, repeated, string } from "./wire.ts";

/** A message that is forwarded without decoding. Its type is the same in both requests. */
const opaque = optional(bytes);
const propertyDependencies = map(message({ urns: [1, repeated(string)] }));

export const ConstructRequest = message({
  dryRun: [4, bool],
  monitorEndpoint: [6, string],
  type: [7, string],
  name: [8, string],
  parent: [9, string],
  inputs: [10, struct],
  protect: [12, optional(bool)],
  providers: [13, map(string)],
  aliasUrns: [14, repeated(string)],
  dependencies: [15, repeated(string)],
  additionalSecretOutputs: [18, repeated(string)],
  customTimeouts: [19, opaque],
  deletedWith: [20, string],
  deleteBeforeReplace: [21, optional(bool)],
  ignoreChanges: [22, repeated(string)],
  replaceOnChanges: [23, repeated(string)],
  retainOnDelete: [24, optional(bool)],
  hooks: [26, opaque],
  stackTraceHandle: [27, string],
  replaceWith: [28, repeated(string)],
  aliases: [29, repeated(bytes)],
  replacementTrigger: [30, opaque],
});

export const ConstructResponse = message({
  urn: [1, string],
  state: [2, struct],
  stateDependencies: [3, propertyDependencies],
});

export const Alias = message({ spec: [2, bytes] });
export const AliasSpec = message({ name: [1, string], type: [2, string] });

export const RegisterResourceRequest = message({
  type: [1, string],
  name: [2, string],
  parent: [3, string],
  custom: [4, bool],
  object: [5, struct],
  protect: [6, bool],
  dependencies: [7, repeated(string)],
  provider: [8, string],
  propertyDependencies: [9, propertyDependencies],
  deleteBeforeReplace: [10, bool],
  version: [11, string],
  ignoreChanges: [12, repeated(string)],
  acceptSecrets: [13, bool],
  additionalSecretOutputs: [14, repeated(string)],
  aliasUrns: [15, repeated(string)],
  customTimeouts: [17, bytes],
  acceptResources: [21, bool],
  providers: [22, map(string)],
  replaceOnChanges: [23, repeated(string)],
  retainOnDelete: [25, bool],
  aliases: [26, repeated(bytes)],
  deletedWith: [27, string],
  aliasSpecs: [28, bool],
  supportsResultReporting: [32, bool],
  hooks: [34, bytes],
  parentStackTraceHandle: [36, string],
  replaceWith: [38, repeated(string)],
  replacementTrigger: [39, bytes],
});

export const RegisterResourceOutputsRequest = message({ urn: [1, string], outputs: [2, struct] });

/** The outputs are not decoded: no component needs them, and a CRD's are large. */
export const RegisterResourceResponse = message({
  urn: [1, string],
  id: [2, string],
  result: [7, enumeration("success", "fail", "skip")],
  unknown: [8, bool],
});
