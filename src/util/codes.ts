/**
 * The stable identifier of an error. Code branches on it, and users search for it; the wording of a message may change.
 * docs/troubleshooting.md lists each one.
 */
export type ErrorCode =
  // The program and the provider's configuration
  | "InvalidInput"
  | "UnknownInput"
  | "InvalidConfiguration"
  | "InvalidState"
  | "UnsupportedVersion"
  // Cluster access
  | "InvalidKubeconfig"
  | "AuthenticationFailed"
  | "ClusterUnreachable"
  | "ConnectionFailed"
  | "ClusterMismatch"
  // Objects
  | "ApiError"
  | "Forbidden"
  | "InvalidObject"
  | "UnknownField"
  | "ImmutableField"
  | "FieldConflict"
  | "AlreadyExists"
  | "NotFound"
  | "DependencyNotFound"
  | "NoKindMatch"
  | "DataLoss"
  | "VolumeNotResizable"
  | "WriteBlocked"
  // Waits
  | "NotReady"
  | "DeletionTimeout"
  | "Cancelled"
  // Manifests, charts and packages
  | "InvalidYaml"
  | "InvalidManifest"
  | "InvalidChart"
  | "InvalidPackage"
  | "DownloadFailed"
  | "HelmFailed"
  | "HookFailed"
  | "ReleaseLocked"
  | "GeneratedValueUnreadable"
  // The local system
  | "FileSystemError"
  | "ProgramNotFound"
  | "ProgramFailed"
  | "LimitExceeded"
  | "InternalError";

/** The stable identifier of a warning or an informational message. One that reports a tolerated error has its code. */
export type LogCode =
  | ErrorCode
  | "Credential"
  | "Drift"
  | "FieldRetained"
  | "FieldOverwritten"
  | "PatchReapplied"
  | "ObjectRetained"
  | "Handover"
  | "NamespaceRetained"
  | "StateUpdated"
  | "Restart"
  | "RestartSkipped"
  | "VolumeExpansion"
  | "Rollback"
  | "DryRunSkipped"
  | "PreviewIncomplete"
  | "ServerWarning"
  | "Deprecated"
  | "PlaintextSecret"
  | "GeneratedValue"
  | "Hook"
  | "ReleaseChange"
  | "SchemaChange"
  | "OutdatedCrd"
  | "HelmWarning"
  | "WaitSkipped";

/** Returns `message` with `[code]` at the end of its first line. */
export function withCode(message: string, code: LogCode): string {
  return message.replace(/$/m, ` [${code}]`);
}

/** Returns the code that `withCode` put in `message`, which may be inside a message of the engine. */
export function parseCode(message: string): string | undefined {
  return / \[([A-Z][A-Za-z]+)\]$/m.exec(message)?.[1];
}
