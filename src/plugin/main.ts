import { setMaxListeners } from "node:events";
import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { EngineLog } from "../pulumi/log.ts";
import { serveProvider } from "../pulumi/server.ts";
import { processLog } from "../system/process-log.ts";
import { createProviderMethods } from "./service.ts";
import { type SaveCodeCache, V8FlagManager } from "./v8-flags.ts";

/** The engine kills a provider five seconds after interrupting it. */
const SHUTDOWN_TIMEOUT_MS = 4000;
const PARENT_POLL_INTERVAL_MS = 1000;

/** Serves the engine's requests until it interrupts this process or exits. */
export async function main(saveCodeCache: SaveCodeCache): Promise<void> {
  const log = new EngineLog();
  // The address follows the logging flags. Without one, the provider is being debugged, and waits for Attach.
  const engineAddress = process.argv.slice(2).at(-1);
  const isAttached = engineAddress === undefined || engineAddress.startsWith("-");
  if (!isAttached) log.attach(engineAddress);
  const { info, warn } = log.createReporter("");
  Object.assign(processLog, { info, warn });

  let controller = createRunController();
  const cancelRun = (): void => {
    controller.abort(new DOMException("The run was cancelled.", "AbortError"));
    // An attached process serves consecutive runs.
    if (isAttached) controller = createRunController();
  };
  const flagManager = new V8FlagManager(saveCodeCache);
  const methods = flagManager.instrumentMethods(createProviderMethods(log, cancelRun));
  const server = await serveProvider(methods, log, () => controller.signal);
  // Older engines end a provider with SIGKILL, so the cache is saved here as well as at shutdown.
  flagManager.saveCodeCache();
  // `process.stdout` would first load Node's pipe and terminal streams.
  writeSync(1, `${server.port}\n`);

  const shutDown = async (): Promise<void> => {
    cancelRun();
    // Requests in flight finish first, so that their writes are recorded in the state.
    await Promise.race([server.waitForIdle(), sleep(SHUTDOWN_TIMEOUT_MS)]);
    flagManager.saveCodeCache();
    setImmediate(() => process.exit(0));
  };
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, shutDown);
  const parentPid = process.ppid;
  if (!isAttached) setInterval(() => process.ppid !== parentPid && shutDown(), PARENT_POLL_INTERVAL_MS);
}

function createRunController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}
