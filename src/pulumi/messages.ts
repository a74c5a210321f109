// The messages of Pulumi's provider protocol, without the fields that Evenkeel does not use.
import { struct } from "./struct.ts";
import { bool, bytes, double, enumeration, int32, int64, map, message, optional, repeated, string } from "./wire.ts";

export const Empty = message({});
export const PluginInfo = message({ version: [1, string] });
export const PluginAttach = message({ address: [1, string] });

export const ProviderHandshakeRequest = message({ invokeWithPreview: [7, bool] });
export const ConfigureRequest = message({ args: [2, struct], id: [7, string], urn: [8, string] });
export const ConfigureResponse = message({
  acceptSecrets: [1, bool],
  supportsPreview: [2, bool],
  supportsAutonaming: [5, bool],
});

const Autonaming = message({ proposedName: [1, string], mode: [2, enumeration("propose", "enforce", "disable")] });
export const CheckRequest = message({
  urn: [1, string],
  olds: [2, struct],
  news: [3, struct],
  randomSeed: [5, bytes],
  autonaming: [8, optional(Autonaming)],
});
const CheckFailure = message({ reason: [2, string] });
export const CheckResponse = message({ inputs: [1, struct], failures: [2, repeated(CheckFailure)] });

export const DiffRequest = message({
  id: [1, string],
  urn: [2, string],
  olds: [3, struct],
  news: [4, struct],
  ignoreChanges: [5, repeated(string)],
  oldInputs: [6, struct],
});
const PropertyDiff = message({
  kind: [1, enumeration("add", "add-replace", "delete", "delete-replace", "update", "update-replace")],
  inputDiff: [2, bool],
});
export const DiffResponse = message({
  replaces: [1, repeated(string)],
  deleteBeforeReplace: [3, bool],
  changes: [4, enumeration("unknown", "none", "some")],
  diffs: [5, repeated(string)],
  detailedDiff: [6, map(PropertyDiff)],
  hasDetailedDiff: [7, bool],
});

export const CreateRequest = message({
  urn: [1, string],
  properties: [2, struct],
  timeout: [3, double],
  preview: [4, bool],
});
export const CreateResponse = message({ id: [1, string], properties: [2, struct] });

export const ReadRequest = message({ id: [1, string], urn: [2, string], properties: [3, struct], inputs: [4, struct] });
export const ReadResponse = message({ id: [1, string], properties: [2, struct], inputs: [3, struct] });

export const UpdateRequest = message({
  id: [1, string],
  urn: [2, string],
  olds: [3, struct],
  news: [4, struct],
  timeout: [5, double],
  ignoreChanges: [6, repeated(string)],
  preview: [7, bool],
  oldInputs: [8, struct],
});
export const UpdateResponse = message({ properties: [1, struct] });

export const DeleteRequest = message({
  id: [1, string],
  urn: [2, string],
  properties: [3, struct],
  timeout: [4, double],
  oldInputs: [5, struct],
});

export const InvokeRequest = message({ token: [1, string], args: [2, struct], preview: [7, bool] });
export const InvokeResponse = message({ result: [1, struct] });

export const LogRequest = message({
  severity: [1, enumeration("debug", "info", "warning", "error")],
  message: [2, string],
  urn: [3, string],
  ephemeral: [5, bool],
});

export const ResourceInitFailed = message({
  id: [1, string],
  properties: [2, struct],
  reasons: [3, repeated(string)],
  inputs: [4, struct],
});
const Any = message({ typeUrl: [1, string], value: [2, bytes] });
export const RpcStatus = message({ code: [1, int32], message: [2, string], details: [3, repeated(Any)] });

export const ListRequest = message({
  token: [1, string],
  query: [2, struct],
  limit: [3, int64],
  pageSize: [4, int64],
  continuationToken: [5, string],
});
export const ListResponse = message({
  computed: [1, message({})],
  result: [2, message({ id: [1, string], name: [2, string] })],
  continuation: [3, message({ token: [1, string] })],
});

export const GetSchemaRequest = message({
  version: [1, int32],
  subpackageName: [2, string],
  subpackageVersion: [3, string],
});
export const GetSchemaResponse = message({ schema: [1, string] });

/** Has either the command-line arguments, or the result of a previous call that an SDK or the state has stored. */
export const ParameterizeRequest = message({
  args: [1, optional(message({ args: [1, repeated(string)] }))],
  value: [2, message({ name: [1, string], version: [2, string], value: [3, bytes] })],
});
export const ParameterizeResponse = message({ name: [1, string], version: [2, string] });

export const GetMappingsRequest = message({ key: [1, string] });
export const GetMappingsResponse = message({ providers: [1, repeated(string)] });
export const GetMappingRequest = message({ key: [1, string], provider: [2, string] });
export const GetMappingResponse = message({ provider: [1, string], data: [2, bytes] });
