import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import * as grpc from "@grpc/grpc-js";
import { redactor } from "../secrets/secret-set.ts";
import { type ErrorCode, withCode } from "../util/codes.ts";
import { isObject, mapFields } from "../util/json.ts";
import { formatPath, parsePath } from "../util/path.ts";
import { isSecretAt, type Properties } from "../util/properties.ts";
import { formatMessage, getErrorMessage, ProviderError } from "../util/provider-error.ts";
import type { Call } from "./call.ts";
import { asBuffer, GRPC_OPTIONS } from "./channel.ts";
import type { EngineLog, QueuedReporter } from "./log.ts";
import * as wire from "./messages.ts";
import {
  type ChangedProperty,
  type DiffResult,
  PartialFailureError,
  type ResourceHandler,
  type ResourceState,
} from "./resource.ts";
import { isCallAuthenticated } from "./run-token.ts";

/** A partial failure's state is sent in a gRPC trailer. A much larger one breaks the connection and loses the resource. */
const MAX_STATE_BYTES = 5_000_000;
/** The error message is also sent in a trailer. */
const MAX_MESSAGE_LENGTH = 16_000;

/** One RPC, from the request's bytes to the response's. */
export type Method<T = Uint8Array> = (request: Uint8Array, createCall: (urn: string) => Call) => Promise<T>;

/** The methods by RPC name. A server-streaming one returns several messages. */
export type Methods = Record<string, Method | { streamed: Method<Uint8Array[]> }>;

type IncomingCall = Pick<grpc.ServerUnaryCall<Buffer, unknown>, "request" | "metadata">;

/** An error in the request itself. Its gRPC status is INVALID_ARGUMENT. */
export class InvalidArgumentError extends ProviderError {}

/** Makes the engine proceed as if the provider lacked the method. Its gRPC status is UNIMPLEMENTED. */
export class UnimplementedError extends Error {}

/**
 * Serves `pulumirpc.ResourceProvider` on loopback. Any other method returns UNIMPLEMENTED.
 * `waitForIdle` resolves when no request is in progress.
 */
export async function serveProvider(
  methods: Methods,
  log: EngineLog,
  getSignal: () => AbortSignal,
): Promise<{ port: number; waitForIdle(): Promise<unknown> }> {
  const server = new grpc.Server(GRPC_OPTIONS);
  const inProgress = new Set<Promise<void>>();

  /** Runs `method`, flushes its log messages, and then passes its result to `respond`. */
  function serve<T>(method: Method<T>, { request, metadata }: IncomingCall, respond: grpc.sendUnaryData<T>): void {
    if (!isCallAuthenticated(metadata)) {
      respond({ code: grpc.status.UNAUTHENTICATED, details: "missing or invalid run token" });
      return;
    }
    const reporters: QueuedReporter[] = [];
    const createCall = (urn: string): Call => {
      const report = log.createReporter(urn);
      reporters.push(report);
      return { urn, signal: getSignal(), report };
    };
    const task: Promise<void> = (async () => method(request, createCall))()
      .finally(() => Promise.all(reporters.map((report) => report.flush())))
      .then(
        (response) => respond(null, response),
        (error) => respond(toGrpcStatus(error)),
      )
      .finally(() => inProgress.delete(task));
    inProgress.add(task);
  }

  for (const [name, method] of Object.entries(methods)) {
    const path = `/pulumirpc.ResourceProvider/${name}`;
    if ("streamed" in method) {
      const handle: grpc.handleServerStreamingCall<Buffer, Uint8Array> = (stream) =>
        serve(method.streamed, stream, (error, responses) => {
          for (const response of responses ?? []) stream.write(response);
          if (error) stream.emit("error", error);
          else stream.end();
        });
      server.register(path, handle, asBuffer, asBuffer, "serverStream");
    } else {
      const handle: grpc.handleUnaryCall<Buffer, Uint8Array> = (call, respond) => serve(method, call, respond);
      server.register(path, handle, asBuffer, asBuffer, "unary");
    }
  }

  // gRPC's `bindAsync` takes several milliseconds to resolve the address.
  const { injectConnection } = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  const listener = createServer({ noDelay: true }, injectConnection).listen(0, "127.0.0.1");
  await once(listener, "listening");
  return { port: (listener.address() as AddressInfo).port, waitForIdle: () => Promise.all(inProgress) };
}

/** Returns the message that the user sees for `error`, with secrets masked and the error code added. */
export function formatError(error: unknown): string {
  const format = (code: ErrorCode, message: string): string =>
    withCode(redactor.mask(message).slice(0, MAX_MESSAGE_LENGTH).toWellFormed(), code);
  if (error instanceof ProviderError) return format(error.code, error.message);
  if (error instanceof Error && error.name === "AbortError") return format("Cancelled", error.message);
  // The message of a failed system call names its cause and its path.
  if (error instanceof Error && "syscall" in error && "path" in error) return format("FileSystemError", error.message);
  const summary = `Evenkeel failed unexpectedly: ${getErrorMessage(error)}`;
  return format("InternalError", formatMessage(summary, "Please report this as a bug."));
}

/** Returns the gRPC status for `error`. That of a `PartialFailureError` includes the resource's state. */
export function toGrpcStatus(error: unknown): grpc.StatusObject {
  if (error instanceof UnimplementedError) {
    return { code: grpc.status.UNIMPLEMENTED, details: error.message, metadata: new grpc.Metadata() };
  }
  const code = error instanceof InvalidArgumentError ? grpc.status.INVALID_ARGUMENT : grpc.status.UNKNOWN;
  const details = formatError(error);
  const metadata = new grpc.Metadata();
  if (error instanceof PartialFailureError) {
    const encode = ({ id, outputs, inputs }: ResourceState): Uint8Array =>
      wire.ResourceInitFailed.encode({ id, properties: outputs, inputs, reasons: [details] });
    const fullState = encode(error.state);
    const value = fullState.length <= MAX_STATE_BYTES ? fullState : encode(truncateState(error.state));
    const detail = { typeUrl: "type.googleapis.com/pulumirpc.ErrorResourceInitFailed", value };
    const encoded = wire.RpcStatus.encode({ code, message: details, details: [detail] });
    metadata.set("grpc-status-details-bin", asBuffer(encoded));
  }
  return { code, details, metadata };
}

/** Keeps only the outputs that identify the resource, and the provider's own keys. The next update restores the rest. */
function truncateState(state: ResourceState): ResourceState {
  const data = mapFields(state.outputs.data, (value, key) =>
    key.startsWith("__") || key === "metadata" || !(isObject(value) || Array.isArray(value)) ? value : undefined,
  );
  return { ...state, outputs: { ...state.outputs, data } };
}

/** Returns the six resource lifecycle RPCs. Each decodes its request and calls the handler for the URN. */
export function createResourceMethods(getHandler: (urn: string) => Promise<ResourceHandler>): Record<string, Method> {
  return {
    async Check(bytes, createCall) {
      const { urn, olds, news, randomSeed, autonaming } = wire.CheckRequest.decode(bytes);
      const oldInputs = Object.keys(olds.data).length > 0 ? olds : undefined;
      const handler = await getHandler(urn);
      return encodeCheckResponse(news, () =>
        handler.check({ oldInputs, inputs: news, randomSeed, autonaming }, createCall(urn)),
      );
    },

    async Diff(bytes, createCall) {
      const { urn, id, olds, oldInputs, news, ignoreChanges } = wire.DiffRequest.decode(bytes);
      const old = { id, inputs: oldInputs, outputs: olds };
      const handler = await getHandler(urn);
      const request = { old, inputs: news, ignoreChanges: ignoreChanges.map(parsePath) };
      const diff = await handler.diff(request, createCall(urn));
      const redact = (property: ChangedProperty): ChangedProperty => truncateAtSecretKey(property, [news, oldInputs]);
      const aliasPaths = diff.aliasPaths?.map((path) => redact({ path, kind: "update" }).path) ?? [];
      return encodeDiffResponse({ ...diff, properties: diff.properties.map(redact), aliasPaths });
    },

    async Create(bytes, createCall) {
      const { urn, properties, timeout, preview } = wire.CreateRequest.decode(bytes);
      const request = { inputs: properties, preview, timeoutSeconds: timeout || undefined };
      const { id, outputs } = await (await getHandler(urn)).create(request, createCall(urn));
      return wire.CreateResponse.encode({ id, properties: outputs });
    },

    async Read(bytes, createCall) {
      const { urn, id, properties, inputs } = wire.ReadRequest.decode(bytes);
      const state = await (await getHandler(urn)).read({ id, inputs, outputs: properties }, createCall(urn));
      return wire.ReadResponse.encode({ id: state?.id, properties: state?.outputs, inputs: state?.inputs });
    },

    async Update(bytes, createCall) {
      const { urn, id, olds, oldInputs, news, ignoreChanges, timeout, preview } = wire.UpdateRequest.decode(bytes);
      const old = { id, inputs: oldInputs, outputs: olds };
      const timeoutSeconds = timeout || undefined;
      const request = { old, inputs: news, ignoreChanges: ignoreChanges.map(parsePath), preview, timeoutSeconds };
      return wire.UpdateResponse.encode({ properties: await (await getHandler(urn)).update(request, createCall(urn)) });
    },

    async Delete(bytes, createCall) {
      const { urn, id, properties, oldInputs, timeout } = wire.DeleteRequest.decode(bytes);
      const request = { old: { id, inputs: oldInputs, outputs: properties }, timeoutSeconds: timeout || undefined };
      await (await getHandler(urn)).delete(request, createCall(urn));
      return wire.Empty.encode({});
    },
  };
}

/** Encodes the result of `check`. A `ProviderError` becomes a check failure, which the engine prints with the resource. */
export async function encodeCheckResponse(inputs: Properties, check: () => Promise<Properties>): Promise<Uint8Array> {
  try {
    return wire.CheckResponse.encode({ inputs: await check() });
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    return wire.CheckResponse.encode({ inputs, failures: [{ reason: formatError(error) }] });
  }
}

/** Truncates the path of `property` before a secret map key, since the engine prints keys even inside a secret. */
function truncateAtSecretKey(property: ChangedProperty, inputs: readonly Properties[]): ChangedProperty {
  const isSecretKey = (segment: string | number, index: number): boolean =>
    inputs.some((bag) => isSecretAt(bag, property.path.slice(0, index))) && redactor.occursIn(String(segment));
  const end = property.path.findIndex(isSecretKey);
  return end < 1 ? property : { ...property, path: property.path.slice(0, end), kind: "update" };
}

export function encodeDiffResponse(diff: DiffResult): Uint8Array {
  const { changed, reason = "stored state", aliasPaths = [], deleteBeforeReplace } = diff;
  // The provider's own keys mean nothing to a user.
  const properties = diff.properties.filter(({ path, replaces }) => replaces || !String(path[0]).startsWith("__"));
  // Truncated paths may be equal, and the last entry wins.
  const replacingLast = properties.toSorted((a, b) => Number(a.replaces === true) - Number(b.replaces === true));
  const entries = replacingLast.map(({ path, kind, replaces, fromOutputs }) => {
    const entry = { kind: replaces ? (`${kind}-replace` as const) : kind, inputDiff: !fromOutputs };
    return [formatPath(path), entry] as const;
  });
  // Given no entry, the engine prints the whole old object, and with it any value that has only now become secret.
  if (changed && entries.length === 0) entries.push([formatPath([reason]), { kind: "update", inputDiff: true }]);
  return wire.DiffResponse.encode({
    changes: changed ? "some" : "none",
    diffs: [...new Set([...properties.map(({ path }) => String(path[0])), ...aliasPaths.map(formatPath)])],
    replaces: properties.filter(({ replaces }) => replaces).map(({ path }) => formatPath(path)),
    detailedDiff: new Map(entries),
    hasDetailedDiff: true,
    deleteBeforeReplace,
  });
}
