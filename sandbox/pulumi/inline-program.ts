import { AsyncLocalStorage } from "node:async_hooks";
import type { EventEmitter } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import { compileFunction } from "node:vm";
import { Server, ServerCredentials, type sendUnaryData } from "@grpc/grpc-js";
import { transformSync } from "esbuild";
import type { Json } from "../api.ts";

/** The body of a Pulumi program. Its return value becomes the stack's outputs. */
export type Program = () => unknown;

/**
 * Loads the TypeScript file `filename` as a program that is evaluated on each call.
 * An ES module would run only once.
 */
export function loadProgram(filename: string): Program {
  const { code } = transformSync(readFileSync(filename, "utf8"), { loader: "ts", format: "cjs" });
  const evaluateModule = compileFunction(code, ["module", "require"], { filename });
  return () => {
    const module = { exports: {} };
    evaluateModule(module, createRequire(filename));
    return { ...module.exports };
  };
}

// The Automation API serves inline programs with these SDK modules, but its server reports every unhandled rejection
// in the process to every running program, and each of its operations starts the engine three more times.
const require = createRequire(import.meta.url);
const requireSdk = (path: string): Json => require(`@pulumi/pulumi/${path}`);

// gRPC clients share subchannels by address, so an engine that reuses the port of an exited engine would inherit its
// connection failure.
requireSdk("runtime/settings").grpcClientOptions["grpc.use_local_subchannel_pool"] = 1;

const programErrors = new AsyncLocalStorage<Set<Error>>();
let areHandlersInstalled = false;

/**
 * Attributes each unhandled error to the program that caused it, if any, instead of to this process.
 * A failed resource rejects promises that nothing awaits.
 */
function installErrorHandlers(): void {
  if (areHandlersInstalled) return;
  areHandlersInstalled = true;
  const emitter: EventEmitter = process;
  for (const event of ["unhandledRejection", "uncaughtException"]) {
    const originalListeners = emitter.listeners(event);
    emitter.removeAllListeners(event).on(event, (error: Error, origin: unknown) => {
      const errors = programErrors.getStore();
      if (errors) errors.add(error);
      else if (originalListeners.length === 0) throw error;
      else for (const listener of originalListeners) listener(error, origin);
    });
  }
}

/** Runs `program` and returns its error messages, except for gRPC errors, which the engine has already reported. */
async function runProgram(program: Program, request: Json, errors: Set<Error>): Promise<string> {
  const settings = requireSdk("runtime/settings");
  settings.resetOptions(
    request.getProject(),
    request.getStack(),
    request.getParallel(),
    request.getArgsList()[0],
    request.getMonitorAddress(),
    request.getDryrun(),
    request.getOrganization(),
  );
  const config = Object.fromEntries(request.getConfigMap().entries());
  requireSdk("runtime/config").setAllConfig(config, request.getConfigsecretkeysList());
  let hasConnected = false;
  await requireSdk("runtime/stack")
    .runInPulumiStack(async () => {
      hasConnected = true;
      return program();
    })
    .catch((error: Error) => errors.add(error));
  await settings.disconnect(errors.size === 0).catch((error: Error) => errors.add(error));
  const unreportedErrors = [...errors].filter((error) => !hasConnected || !requireSdk("errors").isGrpcError(error));
  return [...new Set(unreportedErrors.map((error) => error?.message ?? String(error)))].join("\n");
}

function buildRequiredPluginsResponse(announceSdk: boolean): Json {
  const response = new (requireSdk("proto/language_pb").GetRequiredPluginsResponse)();
  if (!announceSdk) return response;
  const { version } = require("@pulumi/kubernetes/package.json");
  const plugin = new (requireSdk("proto/plugin_pb").PluginDependency)();
  return response.setPluginsList([plugin.setKind("resource").setName("kubernetes").setVersion(version)]);
}

export interface LanguageHost {
  /** The value for the engine's `--client` flag. */
  address: string;
  close(): void;
}

/** Starts a language host that runs `program` in this process. See `ProjectOptions` for `announceSdk`. */
export function serveProgram(program: Program, announceSdk = false): Promise<LanguageHost> {
  installErrorHandlers();
  const run = (request: Json): Promise<string> => {
    const errors = new Set<Error>();
    return programErrors.run(errors, () =>
      requireSdk("runtime/state").withLocalStorage(() => runProgram(program, request, errors)),
    );
  };
  return startLanguageHost(run, announceSdk);
}

/** Starts a language host. `run` receives the engine's RunRequest, and returns the program's error messages. */
export async function startLanguageHost(
  run: (request: Json) => Promise<string>,
  announceSdk = false,
): Promise<LanguageHost> {
  const { RunResponse } = requireSdk("proto/language_pb");
  const { PluginInfo } = requireSdk("proto/plugin_pb");
  const server = new Server({ "grpc.max_receive_message_length": -1 });
  server.addService(requireSdk("proto/language_grpc_pb").LanguageRuntimeService, {
    getPluginInfo: (_: unknown, reply: sendUnaryData<unknown>) => reply(null, new PluginInfo().setVersion("1.0.0")),
    getRequiredPlugins: (_: unknown, reply: sendUnaryData<unknown>) =>
      reply(null, buildRequiredPluginsResponse(announceSdk)),
    run: async ({ request }: Json, reply: sendUnaryData<unknown>) =>
      reply(null, new RunResponse().setError(await run(request))),
  });
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  return { address: `127.0.0.1:${port}`, close: () => server.forceShutdown() };
}
